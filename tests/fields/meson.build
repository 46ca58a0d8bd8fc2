test('fields', executable('test_fields', 'test_fields.c', dependencies: [support, zlib]),
  depends: plugins, timeout: 120)
