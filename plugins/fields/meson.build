plugin = {
  'sources': files(
    'cast.c',
    'decode_raw.c',
    'decode_tensor.c',
    'decoded_arrays.c',
    'filter.c',
    'lists.c',
    'naming.c',
    'one_hot.c',
    'plugin.c',
    'reshape.c',
    'standardize.c',
    'unbatch_window.c',
  ),
  'dependencies': dependency('libisal'),
}
