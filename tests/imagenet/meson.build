test('imagenet',
  executable('test_imagenet', 'main.c', 'images.c', 'test_pack.c', 'test_pipeline.c',
    'test_recipes.c',
    c_args: '-DHAS_TFDS=@0@'.format(('records' in plugin_names).to_int()),
    dependencies: [support, dependency('libjpeg'), dependency('libpng')],
  ),
  depends: plugins,
)
