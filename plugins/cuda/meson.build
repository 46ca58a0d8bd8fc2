cuda_sources = files('device.c', 'driver.c', 'job.c', 'jpeg.c', 'kernel_module.c', 'launch.c',
                     'plugin.c', 'recorder.c')
cuda_arguments = []

nvcc = find_program('nvcc', version: '>= 13', required: get_option('gpu_kernels'))
# nvcc 13 rejects GCC 16, although it only preprocesses with it here.
nvcc_host_compiler = find_program('g++-15', 'g++-14', 'g++-13', 'g++-12',
  required: get_option('gpu_kernels'))
if nvcc.found() and nvcc_host_compiler.found()
  # Machine code for sm_80 also runs on sm_86 and sm_89. The driver compiles the PTX for GPUs that
  # have none here.
  fatbin = custom_target('kernel_fatbin',
    input: 'kernels/kernels.cu',
    output: 'kernels.fatbin',
    depfile: 'kernels.d',
    command: [
      nvcc, '--fatbin', '-std=c++20', '--fmad=false', '--compiler-bindir', nvcc_host_compiler,
      '-gencode=arch=compute_80,code=[sm_80,sm_90,sm_100,sm_120,compute_80]',
      get_option('werror') ? ['-Werror', 'all-warnings'] : [],
      '-I' + meson.project_source_root() / 'sdk/include',
      '-MD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '@INPUT@',
    ],
  )
  cuda_sources += custom_target('kernel_image',
    input: fatbin,
    output: 'kernel_image.h',
    command: [find_program('bin2c', dirs: fs.parent(nvcc.full_path())), '--const', '--static',
              '--type', 'longlong', '--padd', '0', '--name', 'kernel_image', '@INPUT@'],
    capture: true,
  )
  cuda_arguments += '-DHAS_KERNELS'
endif

# The host loads this directory only once the setting `device` names it.
plugins += shared_module('cuda', cuda_sources,
  c_args: cuda_arguments,
  dependencies: [sdk, threads, dependency('dl')],
  kwargs: plugin_options,
  install_dir: plugin_install_dir / 'cuda',
)
plugin_names += 'cuda'
