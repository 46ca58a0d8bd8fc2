project('headrace', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.4.0',
  default_options: ['c_std=c23', 'buildtype=release', 'warning_level=2', 'libdir=lib',
                    'pkgconfig.relocatable=true'],
)

cc = meson.get_compiler('c')
fs = import('fs')

# Clang builds the fuzzers.
min_compiler_version = {'gcc': '16', 'clang': '22'}.get(cc.get_id(), '')
if min_compiler_version == '' or cc.version().version_compare('<' + min_compiler_version)
  error('headrace requires GCC 16 or later, but the C compiler is @0@ @1@. Set CC to select another.'
        .format(cc.get_id(), cc.version()))
endif

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DHR_VERSION="@0@"'.format(meson.project_version()),
  # Fused multiply-adds would make results depend on the processor.
  '-ffp-contract=off',
  '-fno-math-errno',
  '-Wpedantic', '-Wshadow', '-Wvla', '-Wstrict-prototypes', '-Wmissing-prototypes',
  '-Wno-unused-parameter', '-Wno-missing-field-initializers',
  language: 'c',
)

libm = cc.find_library('m')
threads = dependency('threads')
jansson = dependency('jansson')
zlib = dependency('zlib')

if get_option('python') != ''
  python = import('python').find_installation(get_option('python'), modules: 'numpy', pure: false)
endif
# What bin, lib and include are installed under: the prefix, or in a wheel the package.
home = get_option('wheel') ? python.get_install_dir() / 'headrace' : ''

subdir('sdk')
subdir('formats')
subdir('core')
subdir('plugins')
subdir('cli')

# For core/plugins/load.c, since users install private plugins into the same directory as these.
builtin_plugin_files = []
foreach each : plugins
  builtin_plugin_files += '"@0@.so"'.format(each.name())
endforeach
configure_file(output: 'builtin_plugins.h',
  configuration: {'BUILTIN_PLUGIN_FILES': ', '.join(builtin_plugin_files + 'nullptr')},
)

subdir('bench')
if get_option('python') != ''
  subdir('python')
endif
subdir('tests')
