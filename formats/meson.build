subdir('tfrecord')
subdir('shard_sets')

# Each other directory sets `plugin`, as those of plugins/ do, and is built beside them.
format_plugins = {}
foreach name : ['directory', 'manifest', 'array_record', 'parquet', 'webdataset']
  if fs.exists(name / 'meson.build')
    subdir(name)
    format_plugins += {name: plugin}
  endif
endforeach
