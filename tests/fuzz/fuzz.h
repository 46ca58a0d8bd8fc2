/* What the fuzz targets share. Each is a program that runs in a directory of its own. */
#pragma once

#include <headrace/command.h>

#include <jansson.h>
#include <stdlib.h>

/* ---- Each target defines these ---- */

/* Makes the files that the target needs, and its seeds. */
void prepare(void);
void try_input(hr_bytes input);

/* ---- And may use these ---- */

_Noreturn void fail_at(const char *file, int line, const char *what);
#define REQUIRE(condition) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, #condition))
#define REQUIRE_OK(call, err)                                                                      \
    ((call) == HR_OK ? (void)0 : fail_at(__FILE__, __LINE__, (err).message))

/* Whether a call succeeded. If not, it must have blamed its input, and named a cause. */
bool accepted(hr_status status, const hr_error *err);

/* A string literal, which may hold zeros. */
#define LITERAL(text) ((hr_bytes){(const uint8_t *)(text), sizeof(text) - 1})
bool same_bytes(hr_bytes a, hr_bytes b);
void add_seed(hr_bytes input);
void write_test_file(const char *path, hr_bytes content);

/* Takes a little-endian number off the front of the input; what is missing is zeros. */
uint64_t take_number(hr_bytes *input, size_t size);
/* Takes all up to the next zero byte. The text lasts until the next input. */
const char *take_text(hr_bytes *input);

/* Its memory lasts until the next input, and each allocation is guarded. */
extern hr_worker guarded_worker;
/* A call for which each file has this content. */
hr_call *call_reading(hr_bytes content);

/* With one thread, and no cache unless the YAML names one. The caller frees it. */
hr_config *config_of(const char *yaml);
/* Parses and frees what the library returned, which must be valid JSON. */
json_t *parse_and_free_json(char *json);
/* Records with the keys "id", which counts, "list", of id % 4 + 1 values, and "text", of `size`. */
void write_numbered(const char *path, int32_t compression, int64_t count, size_t size);
/* The bytes of an Example with each type, a feature with no kind, and two feature lists. */
#define SAMPLE_RECORD                                                                              \
    "\12\137\12\24\12\1a\22\17\32\15\12\13\1\376\377\377\377\377\377\377\377\377\1\12\21\12\1b\22" \
    "\14\22\12\12\10\0\0\0\77\0\0\0\100\12\14\12\1c\22\7\12\5\12\1x\12\0\12\13\12\1n\22\6\32\4\12" \
    "\2\254\2\12\10\12\4none\22\0\12\17\12\3raw\22\10\12\6\12\4abcd\22\57\12\32\12\5steps\22\21"   \
    "\12\5\32\3\12\1\1\12\0\12\6\32\4\12\2\2\3\12\21\12\5words\22\10\12\6\12\4\12\2hi"
