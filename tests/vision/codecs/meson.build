test('codecs', executable('test_codecs',
    'main.c', 'support.c', 'test_entropy.c', 'test_jpeg.c', 'test_metadata.c', 'test_png.c',
    dependencies: [support, codecs],
  ),
  depends: plugins,
  timeout: 120,
)
