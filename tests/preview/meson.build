test('preview',
  executable('test_preview', 'test_preview.c', dependencies: [support, dependency('libpng')]),
  depends: plugins,
)
