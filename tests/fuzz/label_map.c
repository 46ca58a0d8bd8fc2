/* The Object Detection API's label maps. */
#include "fuzz.h"

static hr_config *config;

void try_input(hr_bytes input)
{
    hr_error err = {""};
    char *json;
    write_test_file("map", input);
    if (accepted(hr_describe(config, &json, &err), &err))
        json_decref(parse_and_free_json(json));
}

void prepare(void)
{
    config = config_of("{pipeline: object_detection, mode: eval, params: {label_map: map}}");
    add_seed(LITERAL("item {\n  id: 1\n  name: 'cat'\n}\n"));
    add_seed(LITERAL("\xef\xbb\xbf# two\r\nitem: < name: \"a\\x41\\101\\n\" 'b'; id: 2, "
                     "display_name: \"\\\"\" keypoints { id: 0 ids: [1, 2] } >"));
}
