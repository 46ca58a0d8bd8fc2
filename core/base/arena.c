#include "base/arena.h"

#include <stdlib.h>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
constexpr int GUARD = 16;
#else
#define ASAN_POISON_MEMORY_REGION(data, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(data, size) ((void)0)
constexpr int GUARD = 0;
#endif

constexpr int CACHE_LINE_SIZE = 64;
constexpr int MIN_CHUNK_SIZE = 256;
constexpr int LARGE_CHUNK = 256 << 10;
constexpr int IDLE_RESETS = 64;
constexpr int HUGE_PAGE = 2 << 20;

typedef struct arena_chunk {
    struct arena_chunk *next;
    size_t size;
    size_t preceding_size; /* the size of all earlier chunks */
    bool mapped;
    alignas(CACHE_LINE_SIZE) uint8_t data[];
} chunk;

void *map_huge_pages(size_t size)
{
    void *pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return nullptr;
    madvise(pages, size, MADV_HUGEPAGE);
    return pages;
}

static void free_chunks(chunk *c)
{
    while (c) {
        chunk *next = c->next;
        ASAN_UNPOISON_MEMORY_REGION(c->data, c->size);
        if (c->mapped)
            munmap(c, sizeof *c + c->size);
        else
            free(c);
        c = next;
    }
}

static void select_chunk(arena *a, chunk *c)
{
    a->current = c;
    a->data = c ? c->data : nullptr;
    a->chunk_size = c ? c->size : 0;
}

static bool move_to_next_chunk(arena *a, size_t size, bool huge)
{
    chunk **link = a->current ? &a->current->next : &a->first;
    if (!*link || (*link)->size < size) {
        free_chunks(*link);
        size_t preceding_size = a->current ? a->current->preceding_size + a->current->size : 0;
        size = HR_MAX(HR_MAX(size, MIN_CHUNK_SIZE), HR_MAX(a->next_size, preceding_size / 2));
        size = (size + CACHE_LINE_SIZE - 1) & -(size_t)CACHE_LINE_SIZE;
        bool mapped = huge && size >= HUGE_PAGE;
        *link = mapped ? map_huge_pages(sizeof(chunk) + size)
                       : aligned_alloc(CACHE_LINE_SIZE, sizeof(chunk) + size);
        if (!*link)
            return false;
        **link = (chunk){.size = size, .preceding_size = preceding_size, .mapped = mapped};
        ASAN_POISON_MEMORY_REGION((*link)->data, size);
        a->next_size = 0;
    }
    select_chunk(a, *link);
    return true;
}

static inline void *allocate_aligned(arena *a, size_t size, bool huge)
{
    if (size > SIZE_MAX / 4)
        return nullptr;
    size_t align = size < 256 ? 16 : CACHE_LINE_SIZE;
    size_t start = (a->used + align - 1) & -align;
    if (!a->current || start + size + GUARD > a->current->size) {
        if (!move_to_next_chunk(a, size + GUARD, huge))
            return nullptr;
        start = 0;
    }
    a->used = start + size + GUARD;
    ASAN_UNPOISON_MEMORY_REGION(a->current->data + start, size);
    return a->current->data + start;
}

void *arena_alloc_any(arena *a, size_t size)
{
    return allocate_aligned(a, size, false);
}

void *arena_alloc_huge(arena *a, size_t size)
{
    return allocate_aligned(a, size, true);
}

void arena_rewind(arena *a, arena_mark mark)
{
    if (a->current)
        a->peak = HR_MAX(a->peak, a->current->preceding_size + a->used);
    select_chunk(a, mark.chunk);
    a->used = mark.used;
#ifdef __SANITIZE_ADDRESS__
    for (chunk *c = mark.chunk ? mark.chunk : a->first; c; c = c->next, mark.used = 0)
        ASAN_POISON_MEMORY_REGION(c->data + mark.used, c->size - mark.used);
#endif
}

void arena_reset(arena *a)
{
    arena_rewind(a, (arena_mark){});
    if (!a->first)
        return;
    size_t peak = a->peak;
    a->peak = 0;
    /* One huge sample must not keep its memory for the rest of the run. */
    bool idle = a->first->size > LARGE_CHUNK && peak < a->first->size / 8;
    a->idle_resets = idle ? a->idle_resets + 1 : 0;
    if (a->first->next || a->idle_resets > IDLE_RESETS) {
        arena_free(a);
        a->next_size = peak + peak / 4;
    }
    select_chunk(a, a->first);
}

void arena_free(arena *a)
{
    free_chunks(a->first);
    *a = (arena){};
}

void *arena_alloc_zeroed(arena *a, size_t count, size_t size)
{
    void *data = __builtin_mul_overflow(count, size, &size) ? nullptr : arena_alloc(a, size);
    return data ? memset(data, 0, size) : nullptr;
}

char *arena_strndup(arena *a, const void *text, size_t length)
{
    char *copy = arena_alloc_zeroed(a, 1, length + 1);
    return copy && length ? memcpy(copy, text, length) : copy;
}

char *arena_strdup(arena *a, const char *text)
{
    return arena_copy(a, text, strlen(text) + 1);
}

char *arena_vformat(arena *a, const char *format, va_list args)
{
    char *text;
    if (vasprintf(&text, format, args) < 0)
        return nullptr;
    char *copy = arena_strdup(a, text);
    free(text);
    return copy;
}

char *arena_format(arena *a, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = arena_vformat(a, format, args);
    va_end(args);
    return text;
}

void *arena_grow(arena *a, void *items, size_t count, size_t *capacity, size_t item_size)
{
    if (count < *capacity)
        return items;
    size_t new_capacity = HR_MAX(4, 2 * count);
    void *grown = arena_alloc(a, new_capacity * item_size);
    if (!grown)
        return nullptr;
    *capacity = new_capacity;
    return count ? memcpy(grown, items, count * item_size) : grown;
}
