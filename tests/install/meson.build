test('install', test_python,
  args: [pytest_args, 'test_install.py'],
  workdir: meson.current_source_dir(),
  env: {
    'BUILD': meson.project_build_root(),
    'PREFIX': get_option('prefix'),
  },
  depends: [headrace, plugins],
  suite: 'install',
  timeout: 120,
)
