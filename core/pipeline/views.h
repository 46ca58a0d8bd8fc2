/* The stage `views`, which runs nested stage lists on copies of a sample. */
#pragma once

#include <headrace/stage.h>

extern const hr_stage views_stage;
