#include "static_checks.h"

#include "synthetic_input.h"

#include <headrace/codec.h>

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

static hr_status check_symbol(const ElfW(Sym) * symbol, const char *name, hr_error *err)
{
    if (symbol->st_shndx == SHN_UNDEF && strncmp(name, "hr_", 3) == 0)
        return hr_fail(err, HR_ERR_PLUGIN,
                       "calls %s of the client library, but a plugin links to nothing of "
                       "headrace's; a command finds that API in call->client",
                       name);
    /* The toolchain's own names start with "_"; C++'s "_Z" ones are the author's. */
    bool is_user_symbol = name[0] != '_' || name[1] == 'Z';
    if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol->st_info) == STB_GLOBAL &&
        is_user_symbol && strcmp(name, "headrace_plugin") != 0)
        return hr_fail(err, HR_ERR_PLUGIN,
                       "exports %s, which a symbol of the program could interpose; make it "
                       "static, or compile with -fvisibility=hidden",
                       name);
    return HR_OK;
}

/* The system's loader has accepted the file, so it is ELF of this machine's kind. */
static hr_status check_symbol_table(const char *image, hr_error *err)
{
    const ElfW(Ehdr) *header = (const void *)image;
    const ElfW(Shdr) *sections = (const void *)(image + header->e_shoff);
    for (const ElfW(Shdr) *table = sections; table < sections + header->e_shnum; table++) {
        if (table->sh_type != SHT_DYNSYM)
            continue;
        const ElfW(Sym) *symbols = (const void *)(image + table->sh_offset);
        const char *names = image + sections[table->sh_link].sh_offset;
        for (size_t i = 0; i < table->sh_size / sizeof *symbols; i++)
            HR_PASS(check_symbol(&symbols[i], names + symbols[i].st_name, err));
    }
    return HR_OK;
}

hr_status check_symbols(check_context *context, hr_error *err)
{
    int file = open(context->file, O_RDONLY);
    size_t size = (size_t)lseek(file, 0, SEEK_END);
    char *image = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
    hr_status status = image == MAP_FAILED
                           ? hr_fail(err, HR_ERR_IO, "%s: %s", context->file, strerror(errno))
                           : check_symbol_table(image, err);
    munmap(image, size);
    close(file);
    return status;
}

static hr_status check_params(json_t *params, hr_error *err)
{
    size_t i;
    json_t *param;
    json_array_foreach (params, i, param) {
        const char *name = get_string(param, "name");
        if (!*get_string(param, "help"))
            return hr_fail(err, HR_ERR_PLUGIN, "parameter %s has no help", name);
        if (catalog_find(params, name) != param)
            return hr_fail(err, HR_ERR_PLUGIN, "parameter %s is declared twice", name);
        HR_TRY(check_params(json_object_get(param, "members"), err), err, "%s", name);
    }
    return HR_OK;
}

static hr_status bind_nothing(void *self, hr_binder *binder, hr_error *err)
{
    return HR_OK;
}

static hr_status check_entry(const check_context *context, const char *list, const char *name,
                             hr_params params, size_t self_size, hr_error *err)
{
    /* The plugin has the highest precedence, so only a duplicate lacks its unqualified name. */
    json_t *entry = catalog_find(json_object_get(context->catalog, list), name);
    if (!entry)
        return hr_fail(err, HR_ERR_PLUGIN, "is defined twice");
    if (!*get_string(entry, "help"))
        return hr_fail(err, HR_ERR_PLUGIN, "has no help");
    HR_PASS(check_params(json_object_get(entry, "params"), err));

    /* The host reads a table's defaults only when it is used, so this binds a no-op stage with it.
     */
    hr_stage no_op = {sizeof no_op, .kind = HR_STAGE_EXTRACT, .self_size = self_size,
                      .params = params, .bind = bind_nothing};
    HR_TRY(try_binding(context, no_op, entry, err), err,
           "its defaults do not fit their declarations");
    return HR_OK;
}

static hr_status check_service(const check_context *context, const hr_service *service,
                               hr_error *err)
{
    HR_PASS(check_entry(context, "services", service->id, (hr_params){}, 0, err));
    if (!strchr(service->id, '/'))
        return hr_fail(err, HR_ERR_PLUGIN, "has no version in its id, as \"vision/1\" has");
    const hr_codec *codec = service->table;
    if (strncmp(service->id, HR_CODEC_PREFIX, strlen(HR_CODEC_PREFIX)) == 0 &&
        !(codec->struct_size && codec->name && codec->recognise && codec->read_header &&
          codec->decode))
        return hr_fail(err, HR_ERR_PLUGIN,
                       "lacks one of struct_size, name, recognise, read_header, decode");
    return HR_OK;
}

#define CHECK_ENTRIES(type, list, word)                                                            \
    for (const type *const *d = context->plugin->list; d && *d; d++)                               \
    HR_TRY(check_entry(context, #list, (*d)->name, (*d)->params, (*d)->self_size, err), err,       \
           word " %s", (*d)->name)

hr_status check_declarations(check_context *context, hr_error *err)
{
    CHECK_ENTRIES(hr_pipeline, pipelines, "pipeline");
    CHECK_ENTRIES(hr_stage, stages, "stage");
    CHECK_ENTRIES(hr_command, commands, "command");
    for (const hr_service *const *d = context->plugin->services; d && *d; d++)
        HR_TRY(check_service(context, *d, err), err, "service %s", (*d)->id);
    hr_plugin plugin = {}; /* a 1.0 plugin has no `containers` */
    memcpy(&plugin, context->plugin, HR_MIN(sizeof plugin, context->plugin->struct_size));
    for (const hr_container *const *d = plugin.containers; d && *d; d++)
        HR_TRY(check_entry(context, "containers", (*d)->name, (hr_params){}, 0, err), err,
               "container %s", (*d)->name);
    return HR_OK;
}
