#include "arguments.h"
#include "commands.h"
#include "help.h"
#include "terminal.h"

static const hr_plugin cli_plugin = {
    .struct_size = sizeof(hr_plugin),
    .abi_major = HR_ABI_MAJOR,
    .abi_minor = HR_ABI_MINOR,
    .name = CLI_PLUGIN_NAME,
    .version = HR_VERSION,
    .commands = HR_LIST(hr_command, &run_command, &bench_command, &list_command, &describe_command,
                        &index_command, &verify_command, &plugin_new_command, &plugin_check_command,
                        &plugin_sdk_command),
};

static bool has_argument(char **args, const char *word)
{
    for (; *args && strcmp(*args, "--") != 0; args++)
        if (strcmp(*args, word) == 0)
            return true;
    return false;
}

/* Returns whether `word`, such as "pack", is the first word of any two-word command. */
static bool is_group(json_t *commands, const char *word)
{
    size_t i, length = strlen(word);
    json_t *command;
    json_array_foreach (commands, i, command) {
        const char *name = get_string(command, "name");
        if (strncmp(name, word, length) == 0 && name[length] == ' ')
            return true;
    }
    return false;
}

static hr_status fail_unknown_command(json_t *catalog, const char *word, const char *two_word_name,
                                      hr_error *err)
{
    json_t *commands = json_object_get(catalog, "commands");
    bool is_in_group = is_group(commands, word);
    hr_error_set(err, "unknown command \"%s\"", is_in_group ? two_word_name : word);
    if ((is_in_group || !catalog_suggest(commands, word, err)) &&
        !catalog_suggest(commands, two_word_name, err))
        hr_error_append(err, "; see headrace %s%s--help", is_in_group ? word : "",
                        is_in_group ? " " : "");

    json_t *broken = json_array_get(json_object_get(catalog, "broken"), 0);
    if (broken)
        hr_error_append(err, " (it may be in plugin %s: %s)", get_string(broken, "file"),
                        get_string(broken, "error"));
    return HR_ERR_CONFIG;
}

static hr_status dispatch_command(char **args, json_t *catalog, json_t *command, hr_config *config,
                                  hr_error *err)
{
    hr_config *arguments = hr_config_new();
    HR_NEED(arguments, err);
    char *json = nullptr;
    hr_status status = arguments_parse(args, catalog, command, config, arguments, err);
    if (status == HR_OK)
        status = hr_command_run(config, get_string(command, "name"), arguments, &json, err);
    hr_config_free(arguments);
    HR_PASS(status);

    if (!is_cli_command(command))
        return result_show(result_parse(json), nullptr, err);
    hr_free(json); /* the CLI's commands print their own results */
    return HR_OK;
}

static hr_status run_command_line(char **args, hr_config *config, hr_error *err)
{
    HR_PASS(hr_config_add_plugin(config, &cli_plugin, err));
    HR_PASS(arguments_load_plugins(args, config, err));
    json_auto_t *catalog = nullptr;
    HR_PASS(catalog_load(config, &catalog, err));
    json_t *commands = json_object_get(catalog, "commands");

    if (has_argument(args, "--json"))
        results_use_json();
    if (has_argument(args, "--version"))
        return help_show_version(catalog, err);
    bool help = has_argument(args, "--help") || has_argument(args, "-h");
    if (*args && strcmp(*args, "help") == 0) {
        help = true;
        args++;
    }
    if (!*args || (help && **args == '-'))
        return help_show_commands(catalog, "", err);

    char two_word_name[256];
    snprintf(two_word_name, sizeof two_word_name, "%s%s%s", args[0], args[1] ? " " : "",
             args[1] ? args[1] : "");
    json_t *command = args[1] ? catalog_find(commands, two_word_name) : nullptr;
    char **rest = args + (command ? 2 : 1);
    if (!command)
        command = catalog_find(commands, *args);
    if (!command && help && is_group(commands, *args))
        return help_show_commands(catalog, *args, err);
    if (!command)
        return fail_unknown_command(catalog, *args, two_word_name, err);
    return help ? help_show_command(catalog, command, err)
                : dispatch_command(rest, catalog, command, config, err);
}

int main(int argc, char **argv)
{
    const hr_hooks *hooks = terminal_open();
    hr_error err;
    hr_config *config = hr_config_new();
    if (!config)
        return terminal_close(hr_fail(&err, HR_ERR_MEMORY, "out of memory"), &err);
    hr_config_set_hooks(config, hooks);
    hr_status status = run_command_line(argv + (argc > 0), config, &err);
    hr_config_free(config);
    return terminal_close(status, &err);
}
