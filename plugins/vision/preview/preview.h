#pragma once

#include <headrace/command.h>

extern const hr_command preview_command;
