# The stages need no library, so they are always built and listed.
plugin = {'sources': files('decode_video.c', 'frame_selection.c', 'kinetics.c', 'plugin.c')}

# FFmpeg may depend on over a hundred libraries, so the plugin that links to it is installed in a
# directory that the host loads only when a stage asks for the service "video/1".
ffmpeg_libraries = []
has_ffmpeg = true
foreach library, version : {'libavformat': '>= 59', 'libavcodec': '>= 59', 'libavutil': '>= 57'}
  ffmpeg_libraries += dependency(library, version: version, required: get_option('ffmpeg'),
                                 include_type: 'system')
  has_ffmpeg = has_ffmpeg and ffmpeg_libraries[-1].found()
endforeach
if not has_ffmpeg
  subdir_done()
endif

video_kernels = []
foreach level, flags : kernel_levels
  video_kernels += static_library('video_kernels_' + level, 'ffmpeg/kernels.c',
    c_args: ['-DCONVERT_ROW=convert_row_' + level, flags],
    gnu_symbol_visibility: 'hidden',
  )
endforeach

plugins += shared_module('ffmpeg',
  files('ffmpeg/color.c', 'ffmpeg/cursor.c', 'ffmpeg/decoder.c', 'ffmpeg/demuxer.c',
        'ffmpeg/input.c', 'ffmpeg/messages.c', 'ffmpeg/plugin.c', 'ffmpeg/table.c'),
  dependencies: [sdk, threads, ffmpeg_libraries],
  link_with: video_kernels,
  kwargs: plugin_options,
  install_dir: plugin_install_dir / 'video',
)
plugin_names += 'ffmpeg'
