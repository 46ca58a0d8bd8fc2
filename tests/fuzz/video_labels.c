/* Label tables: one that is accepted gives every video and frame a valid label. */
#include "fuzz.h"

#include "labels.h"

static hr_frame frames[5];
static hr_video items[] = {{"a", frames, 2}, {"b, c", frames + 2, 3}};
static const hr_videos videos = {.items = items, .frames = frames, .count = 2, .frame_count = 5};

void try_input(hr_bytes input)
{
    for (int regression = 0; regression < 2; regression++) {
        hr_error err = {""};
        label_set found;
        if (!accepted(read_labels(call_reading(input), "file", &videos, regression, &found, &err),
                      &err))
            continue;
        REQUIRE(!found.video_labels || isfinite(found.video_labels[0] + found.video_labels[2]));
        for (size_t i = 0; found.frame_labels && i < HR_COUNT(frames); i++)
            REQUIRE(isfinite(found.frame_labels[i]) &&
                    (regression || found.frame_labels[i] == trunc(found.frame_labels[i])));
    }
}

void prepare(void)
{
    add_seed(LITERAL("video,label\r\na,1\r\n\"b, c\",-1\r\n\"\"\"\",2\r\n,,\r\n"));
    add_seed(LITERAL("video,frame,label\na,0,1\na,1,2.5\n\"b, c\",0,1e1\n"));
}
