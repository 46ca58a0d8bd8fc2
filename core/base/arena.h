/* A bump allocator, whose allocations are all freed at once. All zeros is an empty arena. */
#pragma once

#include <headrace/types.h>

#include <stdarg.h>

/* Calls `release` with the address of a local variable when that goes out of scope. */
#define SCOPED(release) __attribute__((cleanup(release)))

typedef struct arena {
    struct arena_chunk *first, *current;
    uint8_t *data;           /* of the current chunk */
    size_t used, chunk_size; /* likewise */
    size_t next_size;        /* of the next chunk to be made */
    size_t peak;             /* since the last reset */
    unsigned idle_resets;
} arena;

typedef struct arena_mark {
    struct arena_chunk *chunk;
    size_t used;
} arena_mark;

/* Maps memory that asks for huge pages, or returns NULL. The same advice on malloc's memory would
 * outlast the allocation, and bloat whatever came to lie there. */
void *map_huge_pages(size_t size);

void *arena_alloc_any(arena *a, size_t size);

/* Aligned to 16 bytes, or to 64 from 256 bytes up. All of these give NULL if memory runs out. */
static inline void *arena_alloc(arena *a, size_t size)
{
#ifndef __SANITIZE_ADDRESS__
    size_t start = (a->used + 15) & -(size_t)16;
    if (size < 256 && start + size < a->chunk_size) {
        a->used = start + size;
        return a->data + start;
    }
#endif
    return arena_alloc_any(a, size);
}

/* The same, in huge pages if possible: for memory that is about to be filled. */
void *arena_alloc_huge(arena *a, size_t size);

/* memcpy that inlines the copy of one number, and accepts null pointers if `size` is 0. */
static inline void copy_bytes(void *to, const void *from, size_t size)
{
    if (size == 8)
        memcpy(to, from, 8);
    else if (size == 4)
        memcpy(to, from, 4);
    else if (size > 0)
        memcpy(to, from, size);
}

static inline void *arena_copy(arena *a, const void *data, size_t size)
{
    void *copy = arena_alloc(a, size);
    if (copy)
        copy_bytes(copy, data, size);
    return copy;
}

void *arena_alloc_zeroed(arena *a, size_t count, size_t size);
char *arena_strndup(arena *a, const void *text, size_t length);
char *arena_strdup(arena *a, const char *text);
HR_PRINTF(2, 0) char *arena_vformat(arena *a, const char *format, va_list args);
HR_PRINTF(2, 3) char *arena_format(arena *a, const char *format, ...);

#define ARENA_NEW(a, type, count) ((type *)arena_alloc_zeroed(a, (size_t)(count), sizeof(type)))

static inline arena_mark arena_get_mark(const arena *a)
{
    return (arena_mark){a->current, a->used};
}

/* Frees what was allocated since the mark. */
void arena_rewind(arena *a, arena_mark mark);
/* Frees all allocations, and keeps one chunk that would hold them all. */
void arena_reset(arena *a);
void arena_free(arena *a);

typedef struct arena_scope {
    arena *arena;
    arena_mark mark;
} arena_scope;

static inline void arena_end_scope(const arena_scope *scope)
{
    arena_rewind(scope->arena, scope->mark);
}

/* Frees what is allocated from here to the end of the enclosing block. */
#define ARENA_SCOPE(a) SCOPED(arena_end_scope) const arena_scope scope = {a, arena_get_mark(a)}

/* An array that grows in an arena. Pushing may move its items. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

void *arena_grow(arena *a, void *items, size_t count, size_t *capacity, size_t item_size);

/* Returns from the caller if memory runs out. */
#define LIST_PUSH(a, list, item, err)                                                              \
    do {                                                                                           \
        void *grown = arena_grow(a, (void *)(list).items, (list).count, &(list).capacity,          \
                                 sizeof(typeof(*(list).items)));                                   \
        HR_NEED(grown, err);                                                                       \
        (list).items = grown;                                                                      \
        (list).items[(list).count++] = (item);                                                     \
    } while (0)
