#include "boxes.h"

hr_status read_image_header(const hr_shard *shard, const hr_record *record, annotated_image *image,
                            hr_worker *worker, hr_error *err)
{
    static const char *const codec_ids[] = {HR_CODEC_JPEG,          HR_CODEC_PNG,
                                            HR_CODEC_PREFIX "webp", HR_CODEC_PREFIX "bmp",
                                            HR_CODEC_PREFIX "gif",  HR_CODEC_PREFIX "tiff",
                                            HR_CODEC_PREFIX "avif", HR_CODEC_PREFIX "ppm"};
    image->encoded = hr_get_record_part(record->payload, 1);
    for (size_t i = 0; i < HR_COUNT(codec_ids); i++) {
        const hr_codec *codec;
        if (shard->get_service(shard, codec_ids[i], (const void **)&codec, err) != HR_OK ||
            !codec->recognise(image->encoded))
            continue;
        HR_TRY(codec->read_header(image->encoded, &image->header, worker, err), err, "%s",
               image->file_name);
        return HR_OK;
    }
    return hr_fail(err, HR_ERR_DATA, "%s: is in none of the installed image formats",
                   image->file_name);
}

hr_status list_box_entries(const annotated_image *image, hr_record *record, hr_worker *worker,
                           hr_error *err)
{
    hr_coco_record *out = worker->alloc(worker, sizeof *out);
    HR_NEED(out, err);
    *out = (hr_coco_record){.encoded = image->encoded,
                            .id = hr_bytes_of(image->id),
                            .file_name = hr_bytes_of(image->file_name),
                            .orientation = image->orientation,
                            .keypoint_count = image->keypoint_count};
    HR_PASS(hr_coco_list_entries(out, &image->header, image->objects, image->object_count, true,
                                 worker, err));
    set_record_entries(record, out->entries, out->entry_count);
    return HR_OK;
}

/* The table is this header, and then as strings the flip pairs and the class names. */
typedef struct {
    uint64_t keypoint_count, keypoint_size, flip_index_count;
} metadata_header;

hr_status store_object_metadata(hr_indexer *indexer, const object_metadata *metadata, hr_error *err)
{
    const metadata_header header = {metadata->keypoints.count, metadata->keypoint_size,
                                    metadata->keypoints.flip_pairs.count};
    HR_PASS(indexer->append_table(indexer, &header, sizeof header, err));
    HR_PASS(hr_store_texts(indexer, metadata->keypoints.flip_pairs, err));
    return hr_store_texts(indexer, metadata->class_names, err);
}

static hr_bytes get_stored_texts(const hr_shard *shard)
{
    return (hr_bytes){shard->table.data + sizeof(metadata_header),
                      shard->table.size - sizeof(metadata_header)};
}

hr_status load_object_metadata(const hr_shard *shard, hr_worker *worker, object_metadata *metadata,
                               hr_error *err)
{
    const metadata_header *header = (const metadata_header *)shard->table.data;
    hr_texts texts;
    HR_PASS(hr_load_texts(get_stored_texts(shard), worker, &texts, err));
    const size_t flip_index_count = HR_MIN(header->flip_index_count, texts.count);
    *metadata =
        (object_metadata){.keypoints = {header->keypoint_count, {texts.items, flip_index_count}},
                          .keypoint_size = header->keypoint_size};
    if (texts.count > 0)
        metadata->class_names =
            (hr_texts){texts.items + flip_index_count, texts.count - flip_index_count};
    return HR_OK;
}

size_t get_keypoint_count(const hr_shard *shard)
{
    return ((const metadata_header *)shard->table.data)->keypoint_count;
}

bool validate_object_metadata(const hr_shard *shard)
{
    const metadata_header *header = (const metadata_header *)shard->table.data;
    return shard->table.size >= sizeof *header && header->keypoint_count <= HR_COCO_MAX_KEYPOINTS &&
           header->keypoint_size <= 3 && hr_validate_texts(get_stored_texts(shard));
}

hr_status get_box_metadata(const hr_shard *shard, const char *key, hr_worker *worker,
                           hr_texts *values, hr_error *err)
{
    object_metadata metadata;
    *values = (hr_texts){};
    HR_PASS(load_object_metadata(shard, worker, &metadata, err));
    if (strcmp(key, "box_unit") == 0)
        return hr_append_text(worker, values, "pixel", err);
    if (strcmp(key, HR_METADATA_KEYPOINT_COUNT) == 0 && metadata.keypoints.count > 0)
        return hr_append_text(worker, values, hr_format(worker, "%zu", metadata.keypoints.count),
                              err);
    if (strcmp(key, HR_METADATA_FLIP_PAIRS) == 0)
        *values = metadata.keypoints.flip_pairs;
    if (strcmp(key, HR_METADATA_CLASSES) == 0)
        *values = metadata.class_names;
    return HR_OK;
}
