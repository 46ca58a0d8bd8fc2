/* A TFDS directory. An input is a split, dataset_info.json and features.json, separated by zeros.
 */
#include "fuzz.h"

#include <headrace/pack/files.h>

static hr_config *config;

void try_input(hr_bytes input)
{
    hr_error err = {""};
    char *json;
    const char *split = take_text(&input);
    write_test_file("set/dataset_info.json", hr_bytes_of(take_text(&input)));
    write_test_file("set/features.json", input);
    hr_config *input_config = hr_config_copy(config);
    REQUIRE_OK(hr_config_set_text(input_config, "params.split", &split, 1, &err), err);
    if (accepted(hr_describe(input_config, &json, &err), &err))
        json_decref(parse_and_free_json(json));
    hr_config_free(input_config);
}

#define INFO                                                                                       \
    "\0{\"name\":\"a\",\"splits\":[{\"name\":\"train\",\"shardLengths\":[\"7\",90]},{\"name\":"    \
    "\"test\",\"shardLengths\":[3],\"filepathTemplate\":\"{SPLIT}-{SHARD_INDEX}\"}]}\0"
#define OLD(name, content) "{\"type\":\"" name "\",\"content\":" content "}"
#define NEW(member, content) "{\"pythonClassName\":\"x\",\"" member "\":" content "}"
#define TENSOR(shape, members) OLD("Tensor", "{\"shape\":" shape ",\"dtype\":" members "}")
#define SEQUENCE(feature) OLD("Sequence", "{\"length\":null,\"feature\":" feature "}")
#define WITH(feature) INFO OLD("FeaturesDict", "{\"x\":" feature "}")

void prepare(void)
{
    mkdir("set", 0777);
    write_test_file("set/x.labels.txt", LITERAL("cat\r\n\r\n dog\n"));
    config = config_of("{pipeline: tfds, mode: train, files: set}");
    add_seed(LITERAL("train[:80%]+test" WITH(TENSOR("[2,null]", "\"int8\",\"optional\":true"))));
    add_seed(
        LITERAL("train[-1_0: 95]" WITH(TENSOR("[null,null]", "\"bool\",\"encoding\":\"zlib\""))));
    add_seed(LITERAL("train[1shard]" WITH(SEQUENCE(SEQUENCE(OLD("BBoxFeature", "{}"))))));
    add_seed(LITERAL("train[.5%:]" WITH(OLD("Video", "{\"shape\":[null,4,4,3]}"))));
    add_seed(LITERAL("all" WITH(NEW("classLabel", "{\"numClasses\":\"2\"}"))));
    add_seed(LITERAL("test" WITH(NEW("translation", "{\"languages\":[\"de\",\"en\"]}"))));
    add_seed(LITERAL("test" WITH(NEW("jsonFeature", "{\"json\":\"{}\"}"))));
    add_seed(LITERAL("test" INFO NEW(
        "featuresDict",
        "{\"features\":{\"image\":" NEW(
            "image",
            "{\"shape\":{\"dimensions\":[\"-1\",\"9\",\"1\"]},\"dtype\":\"float32\"}") "}}")));
}
