shared_module('slow_reads', 'slow_reads.c', name_prefix: '', dependencies: dependency('dl'))

shared_module('segmentation', '../examples/segmentation/segmentation.c',
  name_prefix: '',
  dependencies: sdk,
)

executable('slow_link', 'slow_link.c', dependencies: threads)

executable('whole_epoch', 'whole_epoch.c', '../core/order/order.c',
  include_directories: '../core',
  dependencies: core_dependencies,
)
