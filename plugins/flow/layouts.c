#include "layouts.h"

#include <fnmatch.h>
#include <unistd.h>

/* The two images of a pair, as paths below the image directory. */
typedef struct {
    const char *names[2];
    bool is_optional; /* the second image does not exist at the end of a sequence */
} image_names;

/* `flow_name` is a path below the flow directory that matches the layout's pattern. */
typedef image_names image_namer(hr_worker *worker, const char *flow_name);

/* 000012_10.png is the flow from 000012_10.png to 000012_11.png. */
static image_names name_kitti_images(hr_worker *worker, const char *flow_name)
{
    int length = (int)(strlen(flow_name) - strlen("10.png"));
    return (image_names){{flow_name, hr_format(worker, "%.*s11.png", length, flow_name)}};
}

/* SCENE/frame_0001.flo is the flow from SCENE/frame_0001.png to SCENE/frame_0002.png. */
static image_names name_sintel_images(hr_worker *worker, const char *flow_name)
{
    int length = (int)(strlen(flow_name) - strlen("0001.flo"));
    long frame = strtol(flow_name + length, nullptr, 10);
    image_names images = {};
    for (int i = 0; i < 2; i++)
        images.names[i] = hr_format(worker, "%.*s%04ld.png", length, flow_name, frame + i);
    return images;
}

/* SCENE/into_future/left/OpticalFlowIntoFuture_0006_L.pfm is the flow from SCENE/left/0006.png to
 * the next frame, and into_past to the previous one. */
static image_names name_things_images(hr_worker *worker, const char *flow_name)
{
    const char *future = strstr(flow_name, "/into_future/");
    int length = (int)((future ? future : strstr(flow_name, "/into_past/")) - flow_name);
    long frame = strtol(flow_name + strlen(flow_name) - strlen("0006_L.pfm"), nullptr, 10);
    image_names images = {.is_optional = true};
    for (int i = 0; i < 2; i++)
        images.names[i] =
            hr_format(worker, "%.*s/left/%04ld.png", length, flow_name, frame + (future ? i : -i));
    return images;
}

#define FRAME "[0-9][0-9][0-9][0-9]"

typedef struct {
    const char *image_directory_pattern, *flow_directory, *flow_pattern;
    image_namer *name_images;
} dataset_layout;

static const dataset_layout layouts[] = {
    {"@(image_2|colored_0|image_0)", "flow_occ", "*_10.png", name_kitti_images},
    {"@(clean|final|albedo)", "flow", "*/frame_" FRAME ".flo", name_sintel_images},
    {"frames_@(clean|final)pass", "optical_flow", "*/into_@(future|past)/left/*_" FRAME "_L.pfm",
     name_things_images},
};

static hr_status list_pairs(hr_call *call, const dataset_layout *layout,
                            const char *image_directory, const char *flow_directory,
                            pair_list *pairs, hr_error *err)
{
    hr_worker *worker = call->worker;
    hr_tree tree;
    HR_PASS(hr_tree_read(call, flow_directory, HR_TREE_NATURAL, &tree, err));
    HR_NEED(pairs->items = worker->alloc(worker, (tree.file_count + 1) * sizeof(pair_files)), err);
    for (const hr_tree_file *file = tree.files; file < tree.files + tree.file_count; file++) {
        const char *name = file->path + strlen(flow_directory) + 1;
        if (fnmatch(layout->flow_pattern, name, FNM_EXTMATCH) != 0)
            continue;
        image_names images = layout->name_images(worker, name);
        pair_files pair = {.paths[FLOW_FILE] = file->path,
                           .number = (int64_t)pairs->count + 1,
                           .split = strncmp(name, "TEST/", 5) == 0 ? VALIDATION : TRAIN};
        for (int i = 0; i < 2; i++) {
            HR_NEED(images.names[i], err);
            HR_NEED(pair.paths[i] = hr_format(worker, "%s/%s", image_directory, images.names[i]),
                    err);
        }
        bool ends_sequence = images.is_optional && access(pair.paths[FIRST_IMAGE], F_OK) == 0 &&
                             access(pair.paths[SECOND_IMAGE], F_OK) != 0;
        if (!ends_sequence)
            pairs->items[pairs->count++] = pair;
    }
    if (pairs->count)
        call->note(call, "the images are in %s, and the flow in %s", image_directory,
                   flow_directory);
    return HR_OK;
}

hr_status find_dataset_pairs(hr_call *call, const char *source, pair_list *pairs, hr_error *err)
{
    *pairs = (pair_list){};
    size_t length = strlen(source);
    while (length > 1 && source[length - 1] == '/')
        length--;
    const char *directory = hr_format(call->worker, "%.*s", (int)length, source);
    HR_NEED(directory, err);
    static const char *const kitti_color_directories[] = {"image_2", "colored_0"};
    for (size_t i = 0; i < HR_COUNT(kitti_color_directories); i++) {
        const char *images =
            hr_format(call->worker, "%s/%s", directory, kitti_color_directories[i]);
        HR_NEED(images, err);
        if (hr_is_folder(images))
            directory = images;
    }
    const char *name = hr_path_name(directory);
    for (const dataset_layout *layout = layouts; layout < layouts + HR_COUNT(layouts); layout++) {
        if (fnmatch(layout->image_directory_pattern, name, FNM_EXTMATCH) != 0)
            continue;
        const char *flow_directory = hr_format(call->worker, "%.*s%s", (int)(name - directory),
                                               directory, layout->flow_directory);
        HR_NEED(flow_directory, err);
        if (hr_is_folder(directory) && hr_is_folder(flow_directory))
            return list_pairs(call, layout, directory, flow_directory, pairs, err);
    }
    return HR_OK;
}
