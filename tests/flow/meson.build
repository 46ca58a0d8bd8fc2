# The kernels, the sampler and the file parsers have unit tests, so they are linked in.
flow_source = '../../plugins/flow'
test('flow', executable('test_flow',
  'main.c', 'test_sampling.c', 'test_formats.c', 'test_kernels.c', 'test_pack.c', 'test_pipeline.c',
  flow_source / 'sampling.c', flow_source / 'eigen.c', flow_source / 'formats.c',
  flow_source / 'render.c',
  include_directories: flow_source,
  link_with: flow_kernels,
  dependencies: [support, libm],
), depends: plugins, timeout: 120)
