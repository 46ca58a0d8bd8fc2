#pragma once

#include "frames.h"

TCase *make_pack_tests(void);
TCase *make_pipeline_tests(void);
