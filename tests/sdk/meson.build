sdk_plugins = [
  shared_module('frozen', 'abi/1.0/plugin.c',
    include_directories: 'abi/1.0/include',
    dependencies: libm,
    name_prefix: '',
  ),
  shared_module('frozen_1_1', 'abi/1.1/plugin.c',
    include_directories: 'abi/1.1/include',
    name_prefix: '',
  ),
  # Gives the template an entry in compile_commands.json, which clang-tidy needs.
  shared_module('template', '../../sdk/template/plugin.c', dependencies: sdk, name_prefix: ''),
]
sdk_tests = {}
if 'vision' in plugin_names
  sdk_tests += {'frozen': 'sdk', 'frozen_1_1': 'sdk'}
endif

# These crash on purpose, or build programs of their own, so the sanitizers leave them out.
if get_option('b_sanitize') == 'none'
  foreach fault : ['none', 'stages', 'no_entry', 'newer', 'unresolved', 'constructor', 'export',
                   'client', 'no_help', 'bad_default', 'twice']
    sdk_plugins += shared_module(fault, 'faulty.c',
      c_args: '-DFAULT_' + fault.to_upper(),
      dependencies: sdk,
      name_prefix: '',
      override_options: ['optimization=0'],
    )
  endforeach
  sdk_tests += {'abi': 'sdk', 'authoring': 'sdk', 'check': 'sdk', 'examples': 'sdk',
                'downstream': 'install'}
endif

foreach part, suite : sdk_tests
  test('sdk ' + part, test_python,
    args: [pytest_args, f'test_@part@.py'],
    workdir: meson.current_source_dir(),
    env: {
      'BUILD': meson.project_build_root(),
      'HEADRACE': headrace.full_path(),
      'LIBRARY': libheadrace.full_path(),
      'PLUGINS': ' '.join(plugin_names),
      'PREFIX': get_option('prefix'),
    },
    depends: [headrace, plugins, sdk_plugins],
    suite: suite,
    timeout: 240,
  )
endforeach

test('sdk reference', test_python,
  args: [files('../../scripts/reference.py'), headrace, '--check'],
  depends: plugins,
  suite: 'sdk',
)
