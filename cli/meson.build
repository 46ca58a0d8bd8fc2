library_path = '$ORIGIN/..' / get_option('libdir')

# `plugin sdk` looks for the headers beside the program's directory, in a build tree too.
run_command('ln', '-sfn', sdk_directory / 'include', meson.project_build_root() / 'include', check: true)

# ccache 4.7 ignores the files of #embed, so plugin/new.c includes their hashes.
template_hashes = {}
foreach name : ['README.md', 'meson.build', 'meson_options.txt', 'plugin.c', 'pyproject.toml', 'test.c',
                'train.yaml']
  path = sdk_directory / 'template' / name
  fs.read(path) # so that a change configures the build again
  template_hashes += {'HASH_' + name.underscorify(): '"@0@"'.format(fs.hash(path, 'sha1'))}
endforeach
configure_file(output: 'template_hashes.h', configuration: template_hashes)

headrace = executable('headrace',
  files(
    'arguments.c',
    'catalog.c',
    'describe.c',
    'help.c',
    'main.c',
    'npy.c',
    'plugin/check.c',
    'plugin/mutated_files.c',
    'plugin/mutated_input.c',
    'plugin/new.c',
    'plugin/run_checks.c',
    'plugin/sdk.c',
    'plugin/static_checks.c',
    'plugin/synthetic_input.c',
    'results.c',
    'run.c',
    'scan.c',
    'terminal.c',
    'yaml.c',
  ),
  c_args: '-DINCLUDE_FROM_PROGRAM="@0@"'.format('..' / get_option('includedir')),
  dependencies: [headrace_dep, jansson, dependency('dl')],
  install: true,
  install_dir: home / get_option('bindir'),
  install_rpath: library_path,
  link_args: get_option('wheel') ? '-Wl,-rpath,' + library_path : [], # which ignores install_rpath
)
