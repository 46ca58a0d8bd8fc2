plugin = {
  'sources': files(
    'boxes.c',
    'coco.c',
    'coco_parser.c',
    'json_stream.c',
    'parquet_rows.c',
    'plugin.c',
    'row_parsers.c',
    'table_index.c',
    'table_record.c',
    'yolo.c',
    'yolo_labels.c',
  ),
  'dependencies': [jansson, dependency('yaml-0.1')],
}
