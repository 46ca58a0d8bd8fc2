# Each directory sets `plugin` to its sources and dependencies, and to any helper libraries to
# `link_with`. Any directory may be deleted. All are built here, side by side, as they are installed.
plugins = []
plugin_names = []
plugin_build_dir = meson.current_build_dir()

# The compiler's flags for each instruction set that kernels are built for. Without traps, it may
# compute both sides of a choice, and so vectorise it.
kernel_levels = {'baseline': ['-fno-trapping-math']}
if host_machine.cpu_family() == 'x86_64'
  kernel_levels += {'avx2': ['-fno-trapping-math', '-mavx2', '-mf16c']}
endif

# auditwheel leaves Expat to the system, but a minimal one lacks it, so a wheel has it compiled in.
expat = declare_dependency(
  dependencies: dependency('expat', static: get_option('wheel')),
  link_args: '-Wl,--exclude-libs,libexpat.a',
)

plugin_options = {'name_prefix': '', 'gnu_symbol_visibility': 'hidden', 'install': true}
plugin_install_dir = home / get_option('libdir') / 'headrace'

definitions = format_plugins
foreach name : ['vision', 'fields', 'inspect', 'pack', 'records', 'imagenet', 'pretraining',
                'pix2seq_base', 'video_alignment', 'detection', 'flow', 'semantic_segmentation', 'video']
  if fs.exists(name / 'meson.build')
    subdir(name)
    definitions += {name: plugin}
  endif
endforeach

foreach name, plugin : definitions
  plugin_names += name
  plugins += shared_module(name, plugin['sources'],
    dependencies: [sdk, plugin.get('dependencies', [])],
    link_with: plugin.get('link_with', []),
    kwargs: plugin_options,
    install_dir: plugin_install_dir,
  )
endforeach

# These are in subdirectories, which the host loads only when it needs them.
foreach name : ['remote', 'local_cache', 'cuda']
  if fs.exists(name / 'meson.build')
    subdir(name)
  endif
endforeach
