# The package of find_package(headrace). It lies beside the library, in a build tree too.
cmake_values = {
  'VERSION': meson.project_version(),
  'INCLUDE_FROM_LIBRARY': fs.relative_to(get_option('prefix') / get_option('includedir'),
                                         get_option('prefix') / get_option('libdir')),
}
foreach name : ['headraceConfig.cmake', 'headraceConfigVersion.cmake']
  configure_file(input: name + '.in', output: name, configuration: cmake_values, format: 'cmake@',
    install_dir: home / get_option('libdir') / 'cmake/headrace',
    install_tag: 'devel',
  )
endforeach
