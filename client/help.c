#include "help.h"

#include <stdio.h>
#include <string.h>

#include "flags.h"
#include "output.h"

void help_overview(void)
{
    puts("Usage: rdmabench COMMAND ARGUMENTS [FLAGS]\n");
    for (size_t i = 0; commands[i]; i++)
        printf("  %-9s %-25s %s\n", commands[i]->name, commands[i]->arguments,
               commands[i]->summary);
    puts("\nHOST is where a daemon runs: a name or address, with an optional port and https://.\n"
         "The token comes from --token-file, RDMABENCH_TOKEN, RDMABENCH_TOKEN_FILE or\n"
         "/etc/rdmabenchd/token. rdmabench COMMAND --help lists a command's flags.\n\n"
         "Exit status: 0 pass, 1 fail, 2 bad usage or a refused request, 3 inconclusive,\n"
         "4 no answer from the daemon, 130 interrupted. For check and fleet: 0 ok,\n"
         "1 warning, 2 critical, 3 unknown.");
}

static void print_flag(const struct flag_view *flag, void *arg)
{
    (void)arg;
    char allowed[256] = "";
    if (flag->field && flag->value && flag->field->type != &field_json)
        field_allowed(flag->field, allowed, sizeof allowed);
    if (*allowed && flag->field->fallback)
        text_append(allowed, sizeof allowed, "; by default %s", flag->field->fallback);
    printf("  --%s%s%s", flag->name, flag->value ? " " : "", flag->value ? flag->value : "");
    if (*allowed)
        printf("  (%s)", allowed);
    printf("\n        %s\n", flag->help);
}

void help_command(const struct command *command)
{
    printf("Usage: rdmabench %s %s [FLAGS]\n\n%s.\n\n", command->name, command->arguments,
           command->summary);
    if (command->help) {
        command->help();
        return;
    }
    flags_each(command, print_flag, NULL);
    if (command->tables[0].fields)
        puts("\nA flag's unit may be left out, and a value may have one: --duration 500ms is "
             "--duration-s 0.5.");
}

static void propose_flag(const struct flag_view *flag, void *typed)
{
    output_completion(typed, "--", flag->name);
}

void help_complete(int count, char **words)
{
    char *typed = count > 0 ? words[count - 1] : "";
    /* After `run ... --` comes another command. */
    for (int i = 1; i < count - 1 && command_find(words[0]) == &command_run; i++)
        if (strcmp(words[i], "--") == 0) {
            words += i + 1;
            count -= i + 1;
        }
    for (size_t i = 0; count <= 1 && commands[i]; i++)
        output_completion(typed, "", commands[i]->name);
    const struct command *command = count > 1 ? command_find(words[0]) : NULL;
    if (command && command->complete)
        command->complete(count - 1, typed);
    if (!command || (command->run_raw && !command->flags))
        return;

    /* bash makes three words of --flag=value. */
    const char *previous = words[count - 2];
    if (strcmp(typed, "=") == 0)
        typed = "";
    else if (strcmp(previous, "=") == 0 && count > 2)
        previous = words[count - 3];

    struct flag_view flag;
    if (strncmp(previous, "--", 2) == 0 && flags_find(command, previous + 2, &flag) && flag.value) {
        for (size_t i = 0; flag.field && i < flag.field->choice_count; i++)
            output_completion(typed, "", field_choice_name(flag.field, i));
    } else if (*typed == '-') {
        flags_each(command, propose_flag, typed);
    }
}
