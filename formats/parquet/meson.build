# Snappy's shared library would load the C++ runtime at the start of every run. Linked statically,
# only the decompressors remain.
static_codecs = []
foreach library, header : {'snappy': 'snappy-c.h', 'zstd': 'zstd.h'}
  static_codecs += cc.find_library(library, static: true, has_headers: header)
endforeach
plugin = {
  'sources': files('cells.c', 'class_names.c', 'compression.c', 'decode.c', 'encodings.c',
                   'entries.c', 'footer.c', 'index.c', 'page_groups.c', 'page_header.c',
                   'pages.c', 'plugin.c',
                   'schema.c', 'table.c', 'thrift.c', 'value_ranges.c'),
  'dependencies': declare_dependency(
    dependencies: [static_codecs, jansson, libm, zlib],
    link_args: ['-l:libstdc++.a', '-static-libgcc', '-Wl,--exclude-libs,ALL', '-Wl,--gc-sections'],
  ),
}
