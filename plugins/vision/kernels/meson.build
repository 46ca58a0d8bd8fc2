# Gives `vision_kernels`: level.c and filter_level.c, compiled once for each instruction set.
vision_kernels = []
foreach level, flags : kernel_levels
  vision_kernels += static_library('kernels_' + level, 'level.c',
    c_args: ['-DLEVEL=' + level, flags],
    dependencies: sdk,
    gnu_symbol_visibility: 'hidden',
  )
  vision_kernels += static_library('filter_kernels_' + level, 'filter_level.c',
    c_args: ['-DLEVEL=' + level, flags, level == 'avx2' ? '-mfma' : []],
    dependencies: sdk,
    gnu_symbol_visibility: 'hidden',
  )
endforeach
