test('detection',
  executable('test_detection', 'main.c', 'test_pack.c', 'test_pipeline.c', '../support/frames.c',
    dependencies: [support, dependency('libpng')],
  ),
  depends: plugins,
)
