/* YOLO's label files and data.yaml. An accepted box is close to its image. */
#include "fuzz.h"

#include "yolo_labels.h"

void try_input(hr_bytes input)
{
    hr_error err = {""};
    hr_coco_object *objects;
    hr_texts names;
    size_t count;
    const yolo_layout layout = {{100, 100}, input.size % 2 * 2, input.size % 2 * 3};
    if (accepted(parse_yolo_labels(input, layout, &guarded_worker, &objects, &count, &err), &err))
        for (size_t i = 0; i < count; i++)
            for (size_t k = 0; k < HR_COUNT(objects->box); k++)
                REQUIRE(objects[i].label >= 0 && objects[i].box[k] > -60 &&
                        objects[i].box[k] < 160);
    if (input.size > 0 &&
        accepted(parse_yolo_list(input, "names", &guarded_worker, &names, &err), &err))
        for (size_t i = 0; i < names.count; i++)
            REQUIRE(strlen(names.items[i]) <= 2 * input.size);
    hr_coco_keypoints keypoints;
    if (input.size > 0 &&
        accepted(parse_yolo_keypoint_layout(input, &guarded_worker, &keypoints, &count, &err),
                 &err))
        REQUIRE(keypoints.flip_pairs.count % 2 == 0 &&
                keypoints.flip_pairs.count <= 2 * keypoints.count);
}

void prepare(void)
{
    add_seed(LITERAL("0 0.5 0.5 0.25 1\r\n\n12 .1 0.2 1e-2 0.3 0.9\n"));
    add_seed(LITERAL("0 0.1 0.1 0.9 0.2 0.5 0.75\n\n"));
    add_seed(LITERAL("0 0.5 0.5 0.2 0.2 0.5 0.5 2 0 0 0"));
    add_seed(LITERAL("kpt_shape: [3, 2]\nflip_idx: [0, 2, 1]\n"));
    add_seed(LITERAL("path: &a x\ntrain: [*a]\nnames:\n  0: cat\n  1: 'dog'\n"));
    add_seed(LITERAL("names: [cat, \"dog\"]\nnc: 2\n"));
}
