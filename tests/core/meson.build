unresolved = shared_module('unresolved', 'unresolved.c', dependencies: sdk)

test('core', executable('test_core',
  'main.c', 'stub_storage.c', 'fault_injection.c', 'test_plugin.c', 'test_config.c', 'test_executor.c',
  'test_features.c', 'test_files.c', 'test_sorted_reads.c', 'test_order.c', 'test_ranks.c',
  'test_read_policy.c', '../../core/scheduler/read_policy.c',
  'test_scale.c', 'test_state.c',
  'test_storage.c', 'test_writer.c',
  include_directories: '../../core',
  c_args: '-DUNRESOLVED_PLUGIN="@0@"'.format(unresolved.full_path()),
  dependencies: [support, zlib, dependency('liburing')],
), depends: unresolved, timeout: 120)

if get_option('b_sanitize') == 'none'
  test('memory', executable('test_memory', 'test_memory.c', 'stub_storage.c', 'test_plugin.c', dependencies: support),
       timeout: 240)
endif
