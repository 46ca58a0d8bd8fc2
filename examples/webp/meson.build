project('webp', 'c',
  version: '1.0',
  meson_version: '>= 1.4.0',
  default_options: ['c_std=c23', 'buildtype=release'],
)

python = import('python').find_installation(pure: false)
headrace = find_program(import('fs').parent(python.full_path()) / 'headrace', 'headrace')

# While pip builds, it sets PYTHONPATH to hide the installed packages.
headers = run_command(headrace, 'plugin', 'sdk', 'include', env: {'PYTHONPATH': ''}, check: true)

shared_module('webp', 'webp.c',
  c_args: '-I' + headers.stdout().strip(),
  dependencies: dependency('libwebp'),
  name_prefix: '',
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: python.get_install_dir() / 'headrace_webp',
)
