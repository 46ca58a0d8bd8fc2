# The fuzzers link these too.
pack_service_sources = files(
  'check.c', 'images.c', 'service.c', 'text_files.c', 'tree.c', 'video_files.c', 'videos.c',
  'write.c',
)

plugin = {'sources': [pack_service_sources, files('plugin.c')]}
