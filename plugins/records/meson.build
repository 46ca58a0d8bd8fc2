plugin = {
  'sources': files(
    'infer_features.c',
    'names.c',
    'plugin.c',
    'tfds/directory.c',
    'tfds/geometry.c',
    'tfds/leaves.c',
    'tfds/metadata.c',
    'tfds/pipeline.c',
    'tfds/schema.c',
    'tfds/splits.c',
  ),
  'dependencies': jansson,
}
