/* Brace expansion, as in the shell: lists such as {a,b}, and ranges such as {000..099}. */
#pragma once

#include "io/path.h"

/* Appends each expansion of `pattern`. Its first `literal_length` bytes are not expanded. */
hr_status expand_braces(arena *a, const char *pattern, size_t literal_length, name_list *names,
                        hr_error *err);
bool has_brace_range(const char *pattern);
