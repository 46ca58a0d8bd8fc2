/* `pack detection`: converts videos, with an XML file for each frame, to records that each hold a
 * range of a directory's frames or a whole video file. */
#include "detection.h"
#include "xml.h"

#include <headrace/pack/orientation.h>
#include <headrace/pack/tables.h>
#include <headrace/pack/videos.h>

#include <errno.h>
#include <unistd.h>

/* ImageNet VID's, from airplane to zebra. */
static const char *const vid_classes[] = {
    "n02691156", "n02419796", "n02131653", "n02834778", "n01503061", "n02924116",
    "n02958343", "n02402425", "n02084071", "n02121808", "n02503517", "n02118333",
    "n02510455", "n02342885", "n02374451", "n02129165", "n01674464", "n02484322",
    "n03790512", "n02324045", "n02509815", "n02411705", "n01726692", "n02355227",
    "n02129604", "n04468005", "n01662784", "n04530566", "n02062744", "n02391049"};

/* The result of checking a frame. */
typedef struct {
    int64_t object_count;
    int32_t orientation;
    bool has_first_class;
} frame_summary;

typedef struct {
    hr_pack pack;
    const char *annotations, *classes_path, *orientation;
    int64_t window, hop, every, min_frames;
    bool keep_empty;

    hr_texts classes;
    hr_videos videos;
    frame_summary *summaries; /* by index in videos.frames */
    bool has_orientations;
    hr_piece *clips;
    int64_t clip_count, omitted_count, byte_count, max_boxes;
} pack;

static const hr_param pack_params[] = {
    HR_PACK_PARAMS(
        pack, "Directory with a subdirectory of frames, or a file, for each video, at any depth."),
    HR_PARAM(pack, annotations, nullptr,
             "Directory laid out like the source, with an XML file for each frame. By default "
             "Annotations instead of the source's Data, or else the source.",
             .flags = HR_PATH),
    HR_PARAM_NAMED("classes", pack, classes_path, nullptr,
                   "Text file with a class name on each line, from label 1. By default the 30 of "
                   "ImageNet VID.",
                   .flags = HR_PATH),
    HR_PARAM(pack, window, nullptr,
             "Frames that a record spans. By default 50, or a whole video file.", .min = 1,
             .max = 1 << 24),
    HR_PARAM(pack, hop, nullptr, "Frames from one window's start to the next. By default `window`.",
             .min = 1, .max = 1 << 24),
    HR_PARAM(pack, every, "1", "Store every n-th frame of a window; the next begins one later.",
             .min = 1, .max = 1 << 24),
    HR_PARAM(pack, min_frames, "1", "Omit a record with fewer frames.", .min = 1, .max = 1 << 24),
    HR_PARAM(pack, keep_empty, "true", "Keep a record that shows no object."),
    HR_ORIENTATION_PARAM(pack),
};

static hr_status read_classes(pack *self, hr_call *call, hr_error *err)
{
    hr_texts *classes = &self->classes;
    *classes = (hr_texts){vid_classes, HR_COUNT(vid_classes)};
    if (!self->classes_path)
        return HR_OK;
    HR_PASS(hr_read_class_names(call, self->classes_path, (hr_texts){}, classes, err));
    if (classes->count == 0)
        return hr_fail(err, HR_ERR_CONFIG, "%s: lists no class", self->classes_path);
    for (size_t i = 0; i < classes->count; i++)
        for (size_t k = 0; k < i; k++)
            if (strcmp(classes->items[i], classes->items[k]) == 0)
                return hr_fail(err, HR_ERR_CONFIG, "%s: has the class '%s' twice",
                               self->classes_path, classes->items[i]);
    return HR_OK;
}

static const frame_summary *get_summary(const pack *self, const hr_frame *frame)
{
    return &self->summaries[frame - self->videos.frames];
}

static hr_status reject_class_list_header(const pack *self, hr_error *err)
{
    bool is_first_used = false;
    for (int64_t i = 0; i < self->videos.frame_count; i++)
        is_first_used |= self->summaries[i].has_first_class;
    return hr_check_class_header(self->classes_path, self->classes, is_first_used, err);
}

static hr_status find_annotation_directory(pack *self, hr_call *call, hr_error *err)
{
    if (self->annotations)
        return hr_is_folder(self->annotations)
                   ? HR_OK
                   : hr_fail(err, HR_ERR_IO, "%s: is not a directory", self->annotations);
    const char *source = self->annotations = self->pack.source;
    for (const char *match = source; (match = strstr(match, "Data")); match++) {
        const char *candidate = hr_format(call->worker, "%.*sAnnotations%s", (int)(match - source),
                                          source, match + strlen("Data"));
        HR_NEED(candidate, err);
        if (hr_is_folder(candidate))
            self->annotations = candidate;
    }
    return HR_OK;
}

static hr_status read_annotation(const pack *self, const hr_frame *frame, annotation *parsed,
                                 hr_worker *worker, hr_error *err)
{
    const char *relative_path = frame->path + strlen(self->pack.source);
    const char *extension = strrchr(hr_path_name(relative_path), '.');
    int stem_length =
        (int)(extension ? (size_t)(extension - relative_path) : strlen(relative_path));
    const char *path =
        frame->is_in_video_file
            ? hr_format(worker, "%s%.*s/%06d.xml", self->annotations, stem_length, relative_path,
                        frame->number)
            : hr_format(worker, "%s%.*s.xml", self->annotations, stem_length, relative_path);
    HR_NEED(path, err);
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return hr_fail(err, HR_ERR_DATA,
                       "%s: is missing; every frame needs one, in the directory `annotations`",
                       path);
    hr_bytes xml;
    HR_PASS(self->pack.call->read_file(worker, path, &xml, err));
    HR_TRY(parse_annotation(xml, self->classes, parsed, worker, err), err, "%s", path);
    return HR_OK;
}

/* The frames of a video file are delivered upright, so its boxes must refer to those. */
static hr_status check_upright(const hr_frame *frame, const annotation *parsed, hr_error *err)
{
    if ((double)(parsed->width - parsed->height) * (frame->width - frame->height) >= 0)
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA,
                   "%s: frame %d is displayed %d wide and %d high, but is annotated as %g wide and "
                   "%g high; boxes must refer to the frames as displayed",
                   frame->path, frame->number, frame->width, frame->height, (double)parsed->width,
                   (double)parsed->height);
}

static hr_status check_annotation(void *state, const hr_frame *frame, hr_worker *worker,
                                  hr_error *err)
{
    const pack *self = state;
    annotation parsed;
    HR_PASS(read_annotation(self, frame, &parsed, worker, err));
    frame_summary *summary = &self->summaries[frame - self->videos.frames];
    summary->object_count = (int64_t)parsed.object_count;
    for (size_t i = 0; i < parsed.object_count; i++)
        summary->has_first_class |= parsed.objects[i].label == 1;
    summary->orientation = 1;
    if (frame->is_in_video_file)
        return check_upright(frame, &parsed, err);
    hr_image_file image;
    HR_PASS(hr_image_read(&self->videos.reader, frame->path, &image, worker, err));
    HR_TRY(hr_select_orientation(&image.header, (hr_image_size){parsed.width, parsed.height},
                                 self->orientation, &summary->orientation, err),
           err, "%s", frame->path);
    return HR_OK;
}

/* ---- Splitting videos ---- */

/* A record has one orientation, so a clip with several is reported as an error and omitted. */
static bool check_clip_orientation(pack *self, const hr_piece *clip)
{
    const hr_frame *first = hr_piece_frame(clip, 0);
    const int32_t expected = get_summary(self, first)->orientation;
    for (int64_t i = 1; i < clip->length; i++) {
        const hr_frame *frame = hr_piece_frame(clip, i);
        if (get_summary(self, frame)->orientation == expected)
            continue;
        hr_error error;
        hr_error_set(&error,
                     "%s: is annotated in orientation %d, but %s in orientation %d; a record's "
                     "frames have one orientation, so pack still images with window=1",
                     frame->path, get_summary(self, frame)->orientation, hr_path_name(first->path),
                     expected);
        hr_pack_fault(&self->pack, &error);
        self->omitted_count++;
        return false;
    }
    self->has_orientations |= expected != 1;
    return true;
}

static hr_status select_clip(pack *self, hr_piece clip, hr_error *err)
{
    int64_t max_boxes = 0, byte_count = 0;
    for (int64_t i = 0; i < clip.length; i++) {
        const hr_frame *frame = hr_piece_frame(&clip, i);
        max_boxes = HR_MAX(max_boxes, get_summary(self, frame)->object_count);
        byte_count += frame->size;
    }
    if (clip.length < self->min_frames || (max_boxes == 0 && !self->keep_empty)) {
        self->omitted_count++;
        return HR_OK;
    }
    if (!check_clip_orientation(self, &clip))
        return HR_OK;
    HR_PASS(hr_video_fits_record(clip.video, byte_count, err));
    self->clips =
        hr_grow(self->pack.call->worker, self->clips, (size_t)self->clip_count, sizeof clip);
    HR_NEED(self->clips, err);
    self->clips[self->clip_count++] = clip;
    self->max_boxes = HR_MAX(self->max_boxes, max_boxes);
    self->byte_count += byte_count;
    return HR_OK;
}

static hr_status resolve_window(pack *self, hr_error *err)
{
    if (self->videos.frames->is_in_video_file &&
        (self->window != HR_UNSET || self->hop != HR_UNSET || self->every != 1))
        return hr_fail(err, HR_ERR_CONFIG,
                       "a video file is stored whole, so `window`, `hop` and `every` apply only to "
                       "directories of frames");
    self->window = self->window == HR_UNSET ? 50 : self->window;
    return HR_OK;
}

static hr_status split_video(pack *self, const hr_video *video, hr_error *err)
{
    if (video->frames->is_in_video_file)
        return select_clip(self, (hr_piece){video, 0, video->length, 1}, err);
    const int64_t hop = self->hop == HR_UNSET ? self->window : self->hop;
    for (int64_t window_index = 0; window_index * hop < video->length; window_index++) {
        int64_t first = window_index * hop + window_index % self->every;
        int64_t end = HR_MIN(window_index * hop + self->window, video->length);
        int64_t length = first < end ? (end - first - 1) / self->every + 1 : 0;
        HR_PASS(select_clip(self, (hr_piece){video, first, length, self->every}, err));
    }
    return HR_OK;
}

/* ---- Writing ---- */

enum { BOXES, LABELS, TRACKS, OCCLUDED, GENERATED, OBJECT_LIST_COUNT };

/* Converts a box from pixels of the annotated image to fractions of the stored one. */
static box get_stored_box(const pack *self, const hr_frame *frame, const annotation *parsed,
                          box pixels)
{
    const int32_t orientation = get_summary(self, frame)->orientation;
    const hr_codec_header header = {.width = frame->width, .height = frame->height};
    const hr_image_size size = parsed->height > 0 ? (hr_image_size){parsed->width, parsed->height}
                                                  : hr_get_oriented_size(&header, orientation);
    const float height = (float)size.height, width = (float)size.width;
    float fractions[] = {pixels.y0 / height, pixels.x0 / width, pixels.y1 / height,
                         pixels.x1 / width};
    hr_map_box_to_stored(fractions, (hr_image_size){1, 1}, orientation);
    return (box){fractions[0], fractions[1], fractions[2], fractions[3]};
}

/* Sets `entries` to the feature lists of a clip's objects. */
static hr_status make_object_entries(const pack *self, const hr_piece *clip, hr_entry *entries,
                                     hr_worker *worker, hr_error *err)
{
    static const char *const keys[OBJECT_LIST_COUNT] = {"anno/bboxes", "anno/label", "anno/trackid",
                                                        "anno/occluded", "anno/generated"};
    size_t frame_count = (size_t)clip->length, object_count = 0;
    annotation *frames = worker->alloc(worker, frame_count * sizeof *frames);
    int64_t *counts = worker->alloc(worker, 2 * frame_count * sizeof *counts);
    HR_NEED(frames && counts, err);
    int64_t *coordinate_counts = counts + frame_count;
    for (size_t i = 0; i < frame_count; i++) {
        HR_PASS(read_annotation(self, hr_piece_frame(clip, (int64_t)i), &frames[i], worker, err));
        counts[i] = (int64_t)frames[i].object_count;
        coordinate_counts[i] = 4 * counts[i];
        object_count += frames[i].object_count;
    }

    box *boxes = worker->alloc(worker, object_count * sizeof *boxes);
    int64_t *values[OBJECT_LIST_COUNT];
    HR_NEED(boxes, err);
    entries[BOXES] = (hr_entry){keys[BOXES], HR_FLOAT32,       true, boxes, 4 * object_count,
                                frame_count, coordinate_counts};
    for (int list = LABELS; list < OBJECT_LIST_COUNT; list++) {
        HR_NEED(values[list] = worker->alloc(worker, object_count * sizeof(int64_t)), err);
        entries[list] =
            (hr_entry){keys[list], HR_INT64, true, values[list], object_count, frame_count, counts};
    }
    for (size_t i = 0, index = 0; i < frame_count; i++)
        for (size_t k = 0; k < frames[i].object_count; k++, index++) {
            const annotated_object *object = &frames[i].objects[k];
            boxes[index] =
                get_stored_box(self, hr_piece_frame(clip, (int64_t)i), &frames[i], object->box);
            values[LABELS][index] = object->label;
            values[TRACKS][index] = object->trackid;
            values[OCCLUDED][index] = object->occluded;
            values[GENERATED][index] = object->generated;
        }
    return HR_OK;
}

static hr_status add_record(void *state, int64_t record, hr_writer *writer, hr_worker *worker,
                            hr_error *err)
{
    const pack *self = state;
    const hr_piece *clip = &self->clips[record];
    const int64_t height = clip->video->frames->height, width = clip->video->frames->width;
    const hr_bytes name = hr_bytes_of(clip->video->name);
    const int64_t orientation = get_summary(self, hr_piece_frame(clip, 0))->orientation;
    hr_entry entries[] = {
        [OBJECT_LIST_COUNT + 1] = {"filename", HR_BYTES, .values = &name, .count = 1},
        {"first_frame", HR_INT64, .values = &clip->first, .count = 1},
        {"length", HR_INT64, .values = &clip->length, .count = 1},
        {"height", HR_INT64, .values = &height, .count = 1},
        {"width", HR_INT64, .values = &width, .count = 1},
        {HR_ORIENTATION_KEY, HR_INT64, .values = &orientation, .count = 1},
    };
    hr_call *call = self->pack.call;
    HR_PASS(make_object_entries(self, clip, entries, worker, err));
    const char *key = clip->video->frames->is_in_video_file ? "video" : "images";
    HR_PASS(hr_piece_read(call, clip, key, &entries[OBJECT_LIST_COUNT], worker, err));
    return call->client->writer_add_example(writer, entries,
                                            HR_COUNT(entries) - !self->has_orientations, err);
}

static hr_status run_pack(void *state, hr_call *call, hr_error *err)
{
    pack *self = state;
    hr_videos *videos = &self->videos;
    HR_PASS(hr_pack_begin(&self->pack, call, err));
    HR_PASS(read_classes(self, call, err));
    HR_PASS(find_annotation_directory(self, call, err));
    HR_PASS(hr_find_videos_or_files(&self->pack, self->pack.source, videos, err));
    HR_PASS(resolve_window(self, err));
    videos->reader.limits = self->pack.limits;
    const size_t summaries_size = (size_t)videos->frame_count * sizeof(frame_summary);
    HR_NEED(self->summaries = call->worker->alloc(call->worker, summaries_size), err);
    memset(self->summaries, 0, summaries_size);
    HR_PASS(hr_videos_check(&self->pack, videos, check_annotation, self, err));
    HR_PASS(reject_class_list_header(self, err));

    for (int64_t i = 0; i < videos->count; i++)
        HR_PASS(split_video(self, &videos->items[i], err));
    HR_PASS(hr_pack_verdict(&self->pack, err));
    if (self->clip_count == 0)
        return hr_fail(err, HR_ERR_DATA, "%s: min_frames and keep_empty exclude every record",
                       self->pack.source);
    hr_pack_records records = {self->clip_count, self->byte_count, add_record, self};
    self->pack.metadata = (const hr_metadata[]){{"class_names", self->classes}, {}};
    HR_PASS(hr_pack_write(&self->pack, &records, err));
    hr_videos_report(call, videos);
    call->report(call, HR_ARG("pieces_left_out", self->omitted_count));
    call->report(call, HR_ARG("num_classes", (int64_t)self->classes.count));
    call->report(call, HR_ARG("max_boxes", self->max_boxes));
    return HR_OK;
}

const hr_command pack_command = {
    .struct_size = sizeof(hr_command),
    .name = "pack detection",
    .help = "Packs video files or frames, with boxes in ImageNet VID's XML, into sharded records.",
    .self_size = sizeof(pack),
    .params = HR_PARAMS(pack_params),
    .run = run_pack,
};
