project('median', 'c',
  meson_version: '>= 1.4.0',
  default_options: ['c_std=c23', 'buildtype=release'],
)

headrace = dependency('headrace')

shared_module('median', 'median.c',
  dependencies: headrace.partial_dependency(compile_args: true), # the headers, and no library
  name_prefix: '',
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: headrace.get_variable('plugindir'),
)
