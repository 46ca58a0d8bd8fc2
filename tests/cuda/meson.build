cuda_includes = include_directories('../../plugins/cuda')

# Optimised in every build, since it does a GPU's work. Only one thread runs it at a time.
simulator = static_library('cuda_simulator', 'simulator.c',
  include_directories: cuda_includes,
  c_args: '-fno-sanitize=thread',
  dependencies: sdk,
  override_options: ['optimization=2', 'b_ndebug=false'],
)
fake_driver = shared_library('cuda', 'fake_driver.c',
  include_directories: cuda_includes,
  dependencies: [sdk, threads],
  link_with: simulator,
  soversion: 1,
  override_options: ['b_ndebug=false'],
)

required_plugins = ['vision', 'fields', 'imagenet', 'pix2seq_base', 'detection', 'video_alignment']
foreach required : required_plugins
  if required not in plugin_names
    subdir_done()
  endif
endforeach

test_cuda = executable('test_cuda',
  'main.c', 'simulated_decoder.c', 'test_decoder.c', 'test_delivery.c', 'test_execution.c',
  'test_pipelines.c', '../vision/codecs/support.c', '../../plugins/cuda/driver.c',
  '../../plugins/cuda/jpeg.c',
  include_directories: cuda_includes,
  dependencies: [support, codecs, threads, dependency('dl')],
  link_with: simulator,
)
test('cuda', test_cuda,
  env: {'LD_LIBRARY_PATH': meson.current_build_dir()},
  depends: [plugins, fake_driver],
  timeout: 240,
)
