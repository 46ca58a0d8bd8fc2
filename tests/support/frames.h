/* Frames of one grey level, for the tests of video. Compile frames.c with libpng. */
#pragma once

#include "support.h"

/* A grey PNG that lasts until the test ends. */
hr_bytes make_flat_frame(int level, int height, int width);
/* Writes such a frame, and its parent directories. */
void write_flat_frame(const char *path, int level, int height, int width);
/* A feature list of up to 256 frames of 6 x 8 pixels, in which frame i has the level i. */
hr_entry make_counting_frames(const char *key, size_t count);

/* An array's numbers, as "1 2 3". */
const char *format_batch_array(const hr_batch *batch, const char *name);
/* The message with which a command fails. */
const char *get_command_error(const char *command, const char *arguments);
