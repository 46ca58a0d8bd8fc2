# Gives `preview_library`, which holds the command of preview.h.
preview_font = get_option('preview_font')
if not (fs.is_file(preview_font) and cc.has_header('stb/stb_truetype.h'))
  error('previews need stb and a font: apt-get install libstb-dev fonts-dejavu-core, '
    + 'or give another TrueType file as -Dpreview_font')
endif

preview_library = static_library('preview',
  'boxes.c',
  'build_preview.c',
  'canvas.c',
  'captions.c',
  'sample_preview.c',
  'images.c',
  'keypoints.c',
  'preview.c',
  'grid.c',
  'stb.c',
  c_args: '-DPREVIEW_FONT="@0@"'.format(preview_font),
  dependencies: sdk,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
