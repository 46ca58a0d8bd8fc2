test('records', executable('test_records',
  'main.c', 'test_tfds.c', 'test_tfrecord.c',
  dependencies: support,
), depends: plugins, timeout: 120)
