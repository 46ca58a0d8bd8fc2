#include "plugins/build_hash.h"

#include "base/hash.h"

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

typedef struct object_search {
    uintptr_t address;
    uint32_t code_checksum;
    const char *path;
} object_search;

static int hash_if_containing(struct dl_phdr_info *object, size_t size, void *context)
{
    object_search *search = context;
    const ElfW(Phdr) *headers = object->dlpi_phdr, *end = headers + object->dlpi_phnum;
    for (const ElfW(Phdr) *header = headers; header < end; header++)
        if (header->p_type == PT_LOAD &&
            search->address - object->dlpi_addr - header->p_vaddr < header->p_memsz)
            search->path = object->dlpi_name;
    for (const ElfW(Phdr) *header = headers; search->path && header < end; header++)
        if (header->p_type == PT_LOAD && (header->p_flags & (PF_R | PF_W)) == PF_R)
            search->code_checksum = crc32c_extend(
                search->code_checksum, (const void *)(object->dlpi_addr + header->p_vaddr),
                header->p_filesz);
    return search->path != nullptr;
}

/* The file covers initialised data. The loaded code differs from the file after a rebuild, since a
 * plugin is never reloaded. */
uint64_t compute_build_hash(const hr_plugin *def)
{
    object_search search = {(uintptr_t)def};
    if (!dl_iterate_phdr(hash_if_containing, &search))
        return 0;
    uint32_t file_checksum = 0;
    int descriptor = open(search.path, O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0) {
        uint8_t chunk[1 << 15];
        for (ssize_t size; (size = read(descriptor, chunk, sizeof chunk)) > 0;)
            file_checksum = crc32c_extend(file_checksum, chunk, (size_t)size);
        close(descriptor);
    }
    return hash_number(search.code_checksum, file_checksum);
}
