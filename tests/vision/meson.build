subdir('codecs')

test('vision', executable('test_vision',
    'codecs/support.c', 'main.c', 'test_filters.c',
    'test_kernels.c', 'test_plans.c', 'test_service.c',
    include_directories: '../../plugins/vision',
    dependencies: [support, codecs],
    link_with: vision_plans,
  ),
  depends: plugins,
)
