#pragma once

#include <headrace/plugin.h>

/* The values of the field `tokens`. The vocabulary's words follow in the order of its file. */
enum : int32_t { PADDING_TOKEN, UNKNOWN_TOKEN, FIRST_WORD_TOKEN };

extern const hr_stage split_lines_stage, look_up_words_stage, known_words_stage,
    draw_negative_stage;
extern const hr_command coverage_command;
