#include "plugin.h"

#include "count_check.h"
#include "file_kinds.h"
#include "manifest.h"
#include "shard_name.h"
#include "shard_set.h"

static hr_status check_selection(hr_file_access *access, const hr_file_selection *selection,
                                 hr_error *err)
{
    HR_PASS(check_copies(selection->files, err));
    for (size_t i = 0; i < selection->glob_count && !selection->allows_mixed_splits; i++)
        HR_PASS(check_single_split(selection->globs[i].files, err));
    return check_shard_sets(access, selection, err);
}

static const hr_shard_sets table = {
    .struct_size = sizeof table,
    .get_file_kind = get_file_kind,
    .expand_name = expand_shard_count,
    .check_selection = check_selection,
    .get_metadata = manifest_get_metadata,
    .open_count_check = count_check_open,
    .check_count = count_check_add,
};

static const hr_service service = {
    .struct_size = sizeof service,
    .id = HR_SHARD_SETS_SERVICE,
    .help = "The names and manifests of sharded files, and the checks that rest on them.",
    .table = &table,
};

const hr_plugin shard_sets_plugin = {
    .struct_size = sizeof(hr_plugin),
    .abi_major = HR_ABI_MAJOR,
    .abi_minor = HR_ABI_MINOR,
    .name = "shard_sets",
    .version = HR_VERSION,
    .services = HR_LIST(hr_service, &service),
};
