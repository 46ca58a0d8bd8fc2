project('myplugin', 'c',
  version: '0.1.0',
  meson_version: '>= 1.4.0',
  default_options: ['c_std=gnu23', 'buildtype=release'],
)

fs = import('fs')

# A wheel is built for the headrace beside its Python, also if that environment is not activated.
commands = ['headrace']
if get_option('wheel')
  python = import('python').find_installation(pure: false)
  commands = [fs.parent(python.full_path()) / 'headrace'] + commands
endif
headrace = find_program(commands)

# While pip builds, it sets PYTHONPATH to hide the installed packages.
sdk = {}
foreach part : ['include', 'library', 'plugins']
  result = run_command(headrace, 'plugin', 'sdk', part, env: {'PYTHONPATH': ''}, check: true)
  sdk += {part: result.stdout().strip()}
endforeach

# Fused multiply-adds would make results depend on the processor.
add_project_arguments('-I' + sdk['include'], '-ffp-contract=off', language: 'c')
libm = meson.get_compiler('c').find_library('m')

destination = get_option('wheel') ? python.get_install_dir() / 'headrace_myplugin' : sdk['plugins']

if get_option('wheel')
  # An editable install exposes its files only for a regular package.
  configure_file(output: '__init__.py', command: ['true'], capture: true, install_dir: destination)
endif

plugin = shared_module('myplugin', 'plugin.c',
  dependencies: libm,
  name_prefix: '',
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: destination,
)

test_program = executable('test_myplugin', 'test.c',
  dependencies: libm,
  link_args: sdk['library'],
  build_rpath: fs.parent(sdk['library']),
  build_by_default: false,
)
test('stage', test_program, args: plugin)
test('check', headrace, args: ['plugin', 'check', plugin, files('train.yaml')])
