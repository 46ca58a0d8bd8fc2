# Only the hash's kernels are linked. The rest of its library needs libstdc++.
highwayhash = declare_dependency(
  dependencies: cc.find_library('highwayhash', static: true),
  link_args: '-Wl,--exclude-libs,libhighwayhash.a',
)
zstd = declare_dependency(
  dependencies: cc.find_library('zstd', static: true, has_headers: 'zstd.h'),
  link_args: '-Wl,--exclude-libs,libzstd.a',
)
array_record_chunks = declare_dependency(
  sources: files('chunk.c', 'decompress.c'),
  include_directories: '..',
  dependencies: [highwayhash, zstd, dependency('dl'), threads],
)
plugin = {
  'sources': files('index.c', 'plugin.c'),
  'dependencies': [array_record_chunks, example_parser],
}
