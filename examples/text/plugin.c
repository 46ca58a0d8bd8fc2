#include "text.h"

HR_PLUGIN(.name = "text", .version = "1.0",
          .stages = HR_LIST(hr_stage, &split_lines_stage, &look_up_words_stage, &known_words_stage,
                            &draw_negative_stage),
          .commands = HR_LIST(hr_command, &coverage_command));
