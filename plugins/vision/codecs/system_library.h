/* Libraries that are loaded from the system when an image first needs them. */
#pragma once

#include <headrace/types.h>

/* FUNCTIONS(DECLARE_FUNCTION) gives the members of a struct, and FUNCTIONS(NAME_FUNCTION) their
 * names for load_functions. */
#define DECLARE_FUNCTION(name) typeof(name) *name; /* NOLINT(bugprone-macro-parentheses) */
#define NAME_FUNCTION(name) #name,

/* Fills `table` with the address of each of `names`, which ends with nullptr. Returns false if the
 * library or a function is missing. */
bool load_functions(const char *library_name, const char *const *names, void *table);
