/* Runs the stage on synthetic samples. The argument is the plugin's file. */
#include <headrace/testing.h>

static hr_status run_stage(const char *plugin, const char *stage, const float in[3], float out[3],
                           hr_error *err)
{
    const hr_test_field inputs[] = {{"signal", HR_FLOAT32, HR_DIMS(3), in}, {0}};
    hr_test test = {.plugin = plugin, .stages = stage, .inputs = inputs, .seed = 1};
    hr_batch *batch;
    HR_PASS(hr_test_run(&test, &batch, err));
    memcpy(out, hr_batch_array(batch, "signal")->data, 3 * sizeof *out);
    hr_batch_release(batch);
    return HR_OK;
}

static hr_status test_amplify(const char *plugin, hr_error *err)
{
    const float signal[] = {1, 2, -3}, invalid[] = {1, NAN, 3};
    float out[3], repeated[3];

    HR_PASS(run_stage(plugin, "myplugin_amplify: {gain: 2}", signal, out, err));
    HR_EXPECT(out[0] == 2 && out[1] == 4 && out[2] == -6, err);

    HR_PASS(run_stage(plugin, "myplugin_amplify: {noise: 0.1}", signal, out, err));
    HR_PASS(run_stage(plugin, "myplugin_amplify: {noise: 0.1}", signal, repeated, err));
    HR_EXPECT(out[0] != 1 && fabsf(out[0] - 1) < 0.5F && out[0] == repeated[0], err);

    HR_EXPECT(run_stage(plugin, "myplugin_amplify", invalid, out, err) == HR_ERR_DATA, err);
    return HR_OK;
}

int main(int argc, char **argv)
{
    hr_error err;
    hr_status status = argc == 2 ? test_amplify(argv[1], &err)
                                 : hr_fail(&err, HR_ERR_USAGE, "expected the plugin's file");
    if (status == HR_OK)
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return 1;
}
