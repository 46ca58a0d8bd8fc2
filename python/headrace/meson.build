# The package is whole in the build tree too: PYTHONPATH=BUILD/python.
python_sources = files(
  '__init__.py',
  '__main__.py',
  '_arrow.py',
  '_config.py',
  '_device.py',
  '_installation.py',
  '_loader.py',
  '_native.pyi',
  '_preview.py',
  '_ranks.py',
  '_records.py',
  '_report.py',
  '_runner.py',
  '_settings.py',
  '_stage.py',
  '_tuples.py',
  '_values.py',
  'jax.py',
  'py.typed',
  'ray.py',
  'torch.py',
  'transformers.py',
)

wheel = get_option('wheel')
python_package = []
if wheel
  python.install_sources(python_sources, subdir: 'headrace')
else
  foreach source : python_sources
    python_package += fs.copyfile(source)
  endforeach
endif

python_package += custom_target('stages.py',
  output: 'stages.py',
  command: [python, files('../generate_stages.py'), headrace, '@OUTPUT@'],
  depends: plugins,
  build_by_default: true,
  install: wheel,
  install_dir: python.get_install_dir() / 'headrace',
  install_tag: 'python-runtime',
)

# Paths are relative to the package.
headers = wheel ? 'include' : meson.project_source_root() / 'sdk/include'
command = wheel ? 'bin/headrace' : '../../cli/headrace'

python_package += shared_module('_native', native_sources,
  c_args: [
    '-DPy_LIMITED_API=0x030b0000',
    '-DNATIVE_INCLUDE="@0@"'.format(headers),
    '-DNATIVE_COMMAND="@0@"'.format(command),
    '-Wno-pedantic', # Python's type slots hold functions as void pointers
  ],
  link_args: wheel ? ['-Wl,-rpath,$ORIGIN/lib'] : [],
  dependencies: native_dependencies,
  name_prefix: '',
  name_suffix: 'abi3.so',
  gnu_symbol_visibility: 'hidden',
  install: wheel,
  install_dir: python.get_install_dir() / 'headrace',
)

alias_target('python', python_package, plugins)
