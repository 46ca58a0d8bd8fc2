subdir('codecs')
subdir('kernels')
subdir('plan')
subdir('preview')

plugin = {
  'sources': files(
    'boxes.c',
    'plugin.c',
    'group/binding.c',
    'group/frames.c',
    'group/tiles.c',
    'group/transforms.c',
    'keypoints.c',
    'mask_raster.c',
    'object_fields.c',
    'service.c',
    'stages/boxes.c',
    'stages/color.c',
    'stages/crop.c',
    'stages/decode.c',
    'stages/decode_masks.c',
    'stages/erase.c',
    'stages/filter_boxes.c',
    'stages/keypoints.c',
    'stages/filters.c',
    'stages/link.c',
    'stages/mixup.c',
    'stages/normalize.c',
    'stages/flip_rotate_pad.c',
    'stages/policies.c',
    'stages/resize.c',
    'stages/hsv.c',
    'stages/letterbox.c',
    'stages/mosaic.c',
    'stages/warp.c',
    'tags.c',
  ),
  'dependencies': [codecs],
  'link_with': [vision_plans, preview_library],
}
