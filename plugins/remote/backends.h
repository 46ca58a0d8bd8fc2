#pragma once

#include "session.h"

extern const storage_backend s3_backend, gs_backend, hub_backend, web_backend;
