# These are linked into the library, since every dataset's files are selected through them.
shard_sets_sources = files(
  'count_check.c', 'file_kinds.c', 'manifest.c', 'plugin.c', 'shard_name.c', 'shard_set.c',
)
