# kernels.c is compiled once for each instruction set.
flow_kernels = []
foreach level, flags : kernel_levels
  flow_kernels += static_library('flow_kernels_' + level, 'kernels.c',
    c_args: ['-DKERNELS=flow_kernels_' + level, flags],
    dependencies: sdk,
    gnu_symbol_visibility: 'hidden',
  )
endforeach

plugin = {
  'sources': files(
    'augment.c',
    'decode.c',
    'sampling.c',
    'eigen.c',
    'formats.c',
    'layouts.c',
    'pack.c',
    'pairs.c',
    'pipeline.c',
    'plugin.c',
    'preview.c',
    'render.c',
  ),
  'dependencies': jansson,
  'link_with': flow_kernels,
}
