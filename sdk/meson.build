sdk = declare_dependency(include_directories: 'include', dependencies: libm)

install_subdir('include', install_dir: home / get_option('includedir'), strip_directory: true)

sdk_directory = meson.current_source_dir()
