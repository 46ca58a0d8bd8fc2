/* Results as text: YAML for people, which a config accepts back, and JSON for programs. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Writes the members of an object as lines, each on one line if it fits. */
void yaml_print(FILE *out, json_t *object, int indent);
/* Writes one member of an object, if it has it. */
void yaml_print_member(FILE *out, json_t *object, const char *key, int indent);
/* Both write a value on one line, without ending it. */
void yaml_print_inline(FILE *out, json_t *value);
void json_print(FILE *out, json_t *value);
