/* rdmabench: the command-line client of rdmabenchd. */
#include <config.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/nearest.h"
#include "flags.h"
#include "help.h"
#include "output.h"
#include "perftest.h"

// clang-format off
const struct command *const commands[] = {
    &command_test,
    &command_sweep,
    &command_accept,
    &command_run,
    &command_host,
    &command_topology,
    &command_check,
    &command_fleet,
    &command_list,
    &command_show,
    &command_watch,
    &command_cancel,
    &command_compare,
    &command_perftest,
    NULL,
};
// clang-format on

const struct command *command_find(const char *name)
{
    size_t i = 0;
    while (commands[i] && strcmp(commands[i]->name, name) != 0)
        i++;
    return commands[i];
}

static int refuse_command(const char *name)
{
    struct nearest nearest = {.given = name};
    for (size_t i = 0; commands[i]; i++)
        nearest_offer(&nearest, commands[i]->name);
    output_error("there is no command \"%s\"; %s%s", name,
                 nearest.best ? "the nearest is " : "see rdmabench --help",
                 nearest.best ? nearest.best : "");
    return STATUS_USAGE;
}

static int run_command(const struct command *command, int argc, char **argv)
{
    if (command->run_raw)
        return command->run_raw(argc, argv);
    struct invocation invocation;
    int status = STATUS_OK;
    if (!flags_parse(command, argc - 1, argv + 1, &invocation))
        status = command->refuse_usage ? command->refuse_usage(argc, argv) : STATUS_USAGE;
    else if (invocation_flag(&invocation, "help"))
        help_command(command);
    else
        status = command->run(&invocation);
    json_decref(invocation.flags);
    json_decref(invocation.body);
    return status;
}

static int run(int argc, char **argv)
{
    if (argc > 0 && perftest_find_tool(argv[0]))
        return command_perftest_linked(argc, argv);
    const char *word = argc > 1 ? argv[1] : "help";
    const struct command *command = command_find(word);
    if (command)
        return run_command(command, argc - 1, argv + 1);
    if (strcmp(word, "--version") == 0)
        puts("rdmabench " PACKAGE_VERSION);
    else if (strcmp(word, "--complete") == 0)
        help_complete(argc - 2, argv + 2);
    else if (strcmp(word, "help") != 0 && strcmp(word, "--help") != 0 && strcmp(word, "-h") != 0)
        return refuse_command(word);
    else if (argc > 2 && (command = command_find(argv[2])))
        help_command(command);
    else
        help_overview();
    return argc > 1 ? STATUS_OK : STATUS_USAGE;
}

int main(int argc, char **argv)
{
    int status = run(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        output_error("cannot write the output: %s", strerror(errno));
        return STATUS_NO_ANSWER;
    }
    return status;
}
