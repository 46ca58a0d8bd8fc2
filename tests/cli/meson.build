# These tests need only pytest, in the Python that runs Meson (scripts/build-tools.txt).
test_python = import('python').find_installation()
pytest_args = ['-B', '-m', 'pytest', '-q']
stub = shared_module('stub', 'stub.c', dependencies: sdk, name_prefix: '')

foreach part : ['arguments', 'inspect', 'limits', 'run', 'terminal']
  test('cli ' + part, test_python,
    args: [pytest_args, f'test_@part@.py'],
    workdir: meson.current_source_dir(),
    env: {
      'HEADRACE': headrace.full_path(),
      'HEADRACE_PLUGIN_PATH': meson.current_build_dir(),
      'PLUGINS': ' '.join(plugin_names),
      'SANITIZERS': get_option('b_sanitize'),
      'STUB_PLUGIN': stub.full_path(),
    },
    depends: [headrace, stub, plugins],
    suite: 'cli',
    timeout: 60,
  )
endforeach
