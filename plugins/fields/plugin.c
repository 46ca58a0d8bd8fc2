/* Stages for fields of any kind. */
#include "stages.h"

HR_PLUGIN(.name = "fields", .version = HR_VERSION,
          .stages = HR_LIST(hr_stage, &rename_fields_stage, &select_fields_stage, &tag_stage,
                            &cast_stage, &reinterpret_stage, &reshape_stage, &decode_raw_stage,
                            &decode_tensor_stage, &split_rows_stage, &pad_fields_stage,
                            &filter_stage, &one_hot_stage, &standardize_stage, &unbatch_stage,
                            &window_stage));
