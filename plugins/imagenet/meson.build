plugin = {
  'sources': files(
    'classes.c',
    'demo.c',
    'label_file.c',
    'original_crop.c',
    'pack.c',
    'pca_jitter.c',
    'pipeline.c',
    'plugin.c',
    'shards.c',
    'shift_label.c',
    'splits.c',
  ),
}
