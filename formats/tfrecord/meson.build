# These are linked into the library, which exports the writer.
wire_format = custom_target('wire_format',
  input: 'example.proto',
  output: ['example.pb-c.c', 'example.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path', meson.current_source_dir(),
            '--c_out', '@OUTDIR@', 'example.proto'],
)

# Other formats compile these two parts into their own plugins.
inflater = declare_dependency(
  sources: files('inflate.c', 'restart_points.c', 'stream.c'),
  include_directories: '..',
  dependencies: [zlib, dependency('libisal')],
)
example_parser = declare_dependency(
  sources: [wire_format, files('entries.c', 'example.c', 'parser.c')],
  include_directories: ['.', '..'],
  dependencies: dependency('libprotobuf-c'),
)

tfrecord_sources = [wire_format, files(
  'container.c',
  'entries.c',
  'example.c',
  'example_encoder.c',
  'inflate.c',
  'manifest_writer.c',
  'output_files.c',
  'output_stream.c',
  'parser.c',
  'restart_points.c',
  'stream.c',
  'writer.c',
)]
tfrecord_dependencies = [zlib, dependency('libisal'), dependency('libprotobuf-c')]
