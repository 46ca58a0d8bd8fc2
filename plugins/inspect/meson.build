plugin = {
  'sources': files('content.c', 'distribution.c', 'inspect.c', 'record.c', 'suggest.c', 'schema.c'),
  'dependencies': jansson,
}
