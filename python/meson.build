numpy_headers = run_command(python, '-c', 'import numpy; print(numpy.get_include())', check: true)
native_dependencies = [
  headrace_dep,
  threads,
  python.dependency(include_type: 'system').partial_dependency(compile_args: true, includes: true),
  declare_dependency(compile_args: ['-isystem', numpy_headers.stdout().strip()]),
]

native_sources = files(
  'native/arrays.c',
  'native/config.c',
  'native/device.c',
  'native/example.c',
  'native/handle.c',
  'native/loader.c',
  'native/module.c',
  'native/records.c',
  'native/stages.c',
  'native/writer.c',
)

subdir('headrace')
