# Gives `codecs`, a dependency that holds the built-in codecs of codecs.h.
libjpeg = dependency('libjpeg', version: '>= 2.0')
codec_libraries = [libjpeg, dependency('libpng', version: '>= 1.6'), dependency('libisal')]

# These are linked statically, so that they add nothing to the start of a run.
foreach library, header : {'webpdemux': 'webp/demux.h', 'webp': 'webp/decode.h', 'gif': 'gif_lib.h'}
  codec_libraries += declare_dependency(
    dependencies: cc.find_library(library, static: true, has_headers: header),
    link_args: '-Wl,--exclude-libs,lib@0@.a'.format(library),
  )
endforeach
# These are loaded from the system on first use, so only their headers are needed.
foreach library, version : {'libtiff-4': '>= 4.5', 'libavif': '>= 0.11'}
  codec_libraries += dependency(library, version: version).partial_dependency(compile_args: true)
endforeach
codec_libraries += [dependency('dl'), libm, threads]

codec_sources = files(
  'avif.c',
  'bmp.c',
  'entropy/bitstream.c',
  'entropy/block_offsets.c',
  'entropy/checkpoints.c',
  'entropy/entropy.c',
  'entropy/idct.c',
  'entropy/scan.c',
  'entropy/tables.c',
  'entropy/unread_rows.c',
  'exif.c',
  'gif.c',
  'jpeg/codec.c',
  'jpeg/decode.c',
  'jpeg/encode.c',
  'jpeg/header.c',
  'jpeg/library.c',
  'simple_png.c',
  'png.c',
  'ppm.c',
  'rows.c',
  'stb_image.c',
  'system_library.c',
  'tiff.c',
  'webp.c',
)

codecs = declare_dependency(
  include_directories: '.',
  dependencies: codec_libraries,
  link_with: static_library('codecs', codec_sources,
    dependencies: [sdk, codec_libraries],
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
)
