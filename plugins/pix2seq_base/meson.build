plugin = {
  'sources': files(
    'coco/complete.c',
    'coco/extraction.c',
    'coco/image_paths.c',
    'coco/label_map.c',
    'coco/noise.c',
    'coco/objects.c',
    'coco/pack.c',
    'coco/pipelines.c',
    'coco/tokens.c',
    'coco/yolo.c',
    'plugin.c',
  ),
  'dependencies': jansson,
}
