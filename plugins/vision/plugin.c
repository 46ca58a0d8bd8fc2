/* The vision plugin: images and clips, as stages and as a service. */
#include "codecs.h"
#include "plan/frame_source.h"
#include "preview/preview.h"
#include "stages/stages.h"

HR_PLUGIN(.name = "vision", .version = HR_VERSION,
          .stages = HR_LIST(
              hr_stage, &decode_image_stage, &random_affine_stage, &random_perspective_stage,
              &letterbox_stage, &mosaic_stage, &random_hsv_stage, &pick_frames_stage, &resize_stage,
              &scale_jitter_stage, &center_crop_stage, &random_crop_stage,
              &random_square_crop_stage, &random_resized_crop_stage, &random_flip_stage,
              &random_rotate_stage, &pad_image_stage, &color_jitter_stage, &gaussian_blur_stage,
              &random_solarize_stage, &random_grey_stage, &normalize_stage, &mixup_stage,
              &image_size_stage, &track_source_stage, &attach_boxes_stage, &attach_mask_stage,
              &attach_twin_stage, &convert_boxes_stage, &attach_keypoints_stage,
              &decode_masks_stage, &filter_boxes_stage, &image_operation_stage, &rand_augment_stage,
              &trivial_augment_stage, &random_erasing_stage, &orient_image_stage),
          .commands = HR_LIST(hr_command, &preview_command),
          .services = HR_LIST(hr_service, &vision_service, &jpeg_service, &png_service,
                              &webp_service, &bmp_service, &gif_service, &ppm_service,
                              &tiff_service, &avif_service, &clip_service),
          .details = get_codec_details);
