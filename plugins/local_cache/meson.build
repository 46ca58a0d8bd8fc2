plugins += shared_module('local_cache', files('pages.c', 'plugin.c', 'space.c'),
  dependencies: [sdk, threads, dependency('libisal')],
  kwargs: plugin_options,
  install_dir: plugin_install_dir / 'local_cache',
)
