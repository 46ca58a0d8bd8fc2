/* From a record's payload to the values of a feature map: the host's side of hr_parse_request. */
#pragma once

#include "dataset/features.h"
#include "dataset/shard.h"

/* A feature map, bound to a container. */
typedef struct record_parser {
    const feature_map *map;
    hr_feature_set set;
    const void *state; /* the container's */
    worker owner;      /* holds the memory of all this */
} record_parser;

/* The features must have their slots. Close the parser after a failure too. */
hr_status parser_open(record_parser *parser, const feature_map *map, const hr_container *container,
                      hr_error *err);
/* Accepts a parser that is all zeros too. */
void parser_close(record_parser *parser);

/* [any worker] Sets each feature's slots in `values`, which are all zeros. */
hr_status parse_record(const record_parser *parser, record_location location, hr_bytes payload,
                       worker *w, hr_value *values, hr_error *err);
