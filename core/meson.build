protoc = find_program('protoc-c')
wire_format = custom_target('wire_format',
  input: 'records/example.proto',
  output: ['example.pb-c.c', 'example.pb-c.h'],
  command: [protoc, '--proto_path', meson.current_source_dir() / 'records', '--c_out', '@OUTDIR@',
            'example.proto'],
)

cc.has_header('Random123/philox.h', required: true)

core_dependencies = [
  sdk, threads, jansson, zlib,
  dependency('libisal'),
  dependency('libprotobuf-c'),
  dependency('liburing'),
  dependency('yaml-0.1'),
  dependency('dl'),
  cc.find_library('ltdl'),
]

# A small record passes through many short functions in several files.
whole_program = cc.get_id() == 'gcc' and get_option('buildtype') == 'release' ? ['-flto=auto'] : []

libheadrace = shared_library('headrace',
  wire_format,
  files(
    'base/arena.c',
    'base/launcher.c',
    'base/pool.c',
    'base/system.c',
    'base/text.c',
    'base/url.c',
    'base/waiter.c',
    'config/args.c',
    'config/config.c',
    'config/node.c',
    'config/params.c',
    'config/settings.c',
    'config/yaml.c',
    'loader/assembly.c',
    'loader/batch.c',
    'loader/claim.c',
    'loader/cursor.c',
    'loader/device.c',
    'loader/dlpack.c',
    'loader/executor.c',
    'loader/fetch.c',
    'loader/haul.c',
    'loader/loader.c',
    'loader/order.c',
    'loader/step.c',
    'loader/transfer.c',
    'loader/window.c',
    'pipeline/binder.c',
    'pipeline/context.c',
    'pipeline/describe.c',
    'pipeline/graph.c',
    'pipeline/limits.c',
    'pipeline/note.c',
    'pipeline/recipe.c',
    'pipeline/sample.c',
    'pipeline/source.c',
    'pipeline/stage_list.c',
    'pipeline/survey.c',
    'pipeline/sweep.c',
    'plugins/load.c',
    'plugins/registry.c',
    'records/cache.c',
    'records/dataset.c',
    'records/entries.c',
    'records/example.c',
    'records/example_pack.c',
    'records/features.c',
    'records/file.c',
    'records/glob.c',
    'records/index.c',
    'records/inflate.c',
    'records/names.c',
    'records/parse.c',
    'records/peek.c',
    'records/published.c',
    'records/remote.c',
    'records/ring.c',
    'records/shard.c',
    'records/sink.c',
    'records/stream.c',
    'records/view.c',
    'records/writer.c',
    'tools/command.c',
    'tools/index.c',
    'tools/records.c',
    'tools/verify.c',
  ),
  dependencies: core_dependencies,
  c_args: whole_program,
  link_args: whole_program,
  gnu_symbol_visibility: 'hidden',
  soversion: 1,
  install: true,
  install_dir: home / get_option('libdir'),
)

headrace_dep = declare_dependency(link_with: libheadrace, dependencies: sdk)

# The library looks for plugins in the folder `headrace` beside it, in a build tree too.
run_command('ln', '-sfn', '../plugins', meson.current_build_dir() / 'headrace', check: true)

if not get_option('wheel')
  import('pkgconfig').generate(libheadrace,
    description: 'TFRecord files to training batches: the client library and the plugin SDK',
    variables: ['plugindir=${libdir}/headrace'],
  )
endif
