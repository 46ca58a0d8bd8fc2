libxml2 = dependency('libxml-2.0', include_type: 'system')
# A wheel has it compiled in, since the shared library may depend on ICU.
if get_option('wheel')
  libxml2 = declare_dependency(
    sources: files('static_libxml2.c'),
    dependencies: [
      libxml2.partial_dependency(compile_args: true, includes: true),
      meson.get_compiler('c').find_library('xml2', static: true),
      dependency('liblzma', required: false),
      dependency('zlib'),
    ],
    link_args: '-Wl,--exclude-libs,libxml2.a,--wrap=stdin,--wrap=stdout,--wrap=stderr',
  )
endif

plugin = {
  'sources': files(
    'anchors.c',
    'boxes.c',
    'choose_clip.c',
    'objects.c',
    'pack.c',
    'pipeline.c',
    'plugin.c',
    'preview.c',
    'targets.c',
    'xml.c',
  ),
  'dependencies': [libxml2, threads],
}
