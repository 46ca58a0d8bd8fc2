#include "system_library.h"

#include <dlfcn.h>

bool load_functions(const char *library_name, const char *const *names, void *table)
{
    void *library = dlopen(library_name, RTLD_NOW | RTLD_LOCAL);
    for (; library && *names; names++) {
        void *address = dlsym(library, *names);
        if (!address)
            return false;
        table = mempcpy(table, (const void *)&address, sizeof address);
    }
    return library;
}
