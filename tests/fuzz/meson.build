# run.sh builds these with clang. Other builds only list their compile commands, for the linter.
#
# A target needs some `plugins`. One that calls a parser itself has the `parts` of the first.
isal = dependency('libisal')
fuzz_targets = {
  'framing': {'dependencies': [isal, zlib]},
  'example': {
    'dependencies': declare_dependency(
      sources: [wire_format, files('../../core/base/arena.c', '../../formats/tfrecord/example.c')],
      include_directories: ['../../core', '../../formats/tfrecord'],
      dependencies: core_dependencies,
    ),
  },
  'state': {},
  'sampling': {},
  'config': {},
  'cache': {'plugins': ['fields'], 'dependencies': [isal, zlib]},
  'features': {
    'plugins': ['inspect', 'records'],
    'dependencies': [
      isal, declare_dependency(sources: files('../../cli/yaml.c'), include_directories: '../..'),
    ],
  },
  'array_record': {'plugins': ['array_record'], 'dependencies': get_variable('array_record_chunks', [])},
  'webdataset': {
    'plugins': ['webdataset'],
    'dependencies': declare_dependency(
      sources: files('../../formats/webdataset/json.c', '../../formats/webdataset/npy.c'),
      include_directories: '../../formats',
      dependencies: zlib,
    ),
  },
  'tfds': {'plugins': ['records']},
  'label_map': {'plugins': ['pix2seq_base']},
  'coco': {'plugins': ['manifest'], 'parts': ['coco_keypoints.c', 'coco_masks.c', 'coco_parser.c', 'json_stream.c']},
  'masks': {'plugins': ['vision'], 'parts': ['mask_raster.c']},
  'tables': {'plugins': ['manifest'], 'parts': ['row_parsers.c']},
  'yolo': {'plugins': ['manifest'], 'parts': ['yolo_labels.c'], 'dependencies': dependency('yaml-0.1')},
  'classes': {'plugins': ['imagenet'], 'parts': ['classes.c']},
  'video_labels': {'plugins': ['video_alignment'], 'parts': ['labels.c']},
  'boxes_xml': {
    'plugins': ['detection'],
    'parts': ['xml.c'],
    'dependencies': dependency('libxml-2.0', include_type: 'system', required: false),
  },
  'flow_files': {'plugins': ['flow'], 'parts': ['formats.c', 'pairs.c']},
}
if 'parquet' in plugin_names
  parquet_container = declare_dependency(
    sources: format_plugins['parquet']['sources'],
    dependencies: [dependency('snappy'), dependency('libzstd'), zlib],
  )
  fuzz_targets += {'parquet': {'dependencies': parquet_container}}
endif
if 'vision' in plugin_names
  codec_support = declare_dependency(
    sources: files('../vision/codecs/support.c'),
    include_directories: '../vision/codecs',
    dependencies: [codecs, zlib],
  )
  gpu_decoder = 'cuda' not in plugin_names ? [] : declare_dependency(
    sources: files('../../plugins/cuda/jpeg.c', '../cuda/simulated_decoder.c', '../cuda/simulator.c'),
    include_directories: '../../plugins/cuda',
    compile_args: '-DHAS_CUDA_PLUGIN',
  )
  fuzz_targets += {
    'jpeg': {'dependencies': [codec_support, gpu_decoder]},
    'images': {'dependencies': codec_support},
    'png': {'dependencies': codec_support},
  }
endif

fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')
fuzz_support = static_library('fuzz_support', 'fuzz.c', pack_service_sources,
  include_directories: '../../plugins/pack', dependencies: [sdk, jansson])
fuzzers = []
foreach name, target : fuzz_targets
  present = true
  foreach needed : target.get('plugins', [])
    present = present and needed in plugin_names
  endforeach
  if not present
    continue
  endif
  sources = [name + '.c']
  owner = 'parts' in target ? target['plugins'][0] : ''
  parent = owner in format_plugins ? '../../formats' : '../../plugins'
  directories = owner == '' ? [] : [parent / owner]
  foreach part : target.get('parts', [])
    sources += directories[0] / part
  endforeach
  built = {
    'include_directories': directories,
    'dependencies': [headrace_dep, jansson, libm, target.get('dependencies', [])],
  }
  if fuzzing
    fuzzers += executable('fuzz_' + name, sources, kwargs: built, link_with: fuzz_support,
      link_args: '-fsanitize=fuzzer')
  else
    static_library('fuzz_' + name, sources, kwargs: built, build_by_default: false)
  endif
endforeach
if fuzzing
  alias_target('fuzzers', fuzzers, plugins)
endif
