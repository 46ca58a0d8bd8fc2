# The shared libarchive needs libxml2 and ICU. Its tar reader alone needs only the C library.
libarchive = declare_dependency(
  dependencies: cc.find_library('archive', static: true, has_headers: 'archive.h'),
  link_args: '-Wl,--exclude-libs,libarchive.a',
)
plugin = {
  'sources': files('archive_reader.c', 'compressed.c', 'fields.c', 'index.c', 'json.c', 'npy.c',
                   'plugin.c'),
  'dependencies': [libarchive, inflater, jansson],
}
