test('pix2seq_base', executable('test_pix2seq_base', 'test_coco.c', dependencies: support),
  depends: plugins,
  timeout: 120,
)
