plugin = {
  'sources': files('labels.c', 'pack.c', 'pipeline.c', 'plugin.c', 'steps.c'),
}
