test('video_alignment',
  executable('test_video_alignment', 'main.c', 'test_pack.c', 'test_pipeline.c', '../support/frames.c',
    dependencies: [support, dependency('libpng')],
  ),
  depends: plugins,
)
