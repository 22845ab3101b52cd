/* A subcommand of rdmabench, and its parsed command line. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "request/field.h"

/* Exit statuses. */
enum status {
    STATUS_OK,           /* and the verdict `pass` */
    STATUS_FAIL,         /* the verdict `fail` */
    STATUS_USAGE,        /* a bad command line, or a request that the daemon refused */
    STATUS_INCONCLUSIVE, /* the verdict `inconclusive` */
    STATUS_NO_ANSWER,    /* no daemon, a wrong token, or output that could not be written */
    STATUS_INTERRUPTED = 130,
};

/* Those of `check` and `fleet`, which are a Nagios plugin's. */
enum plugin_status {
    PLUGIN_OK,
    PLUGIN_WARNING,
    PLUGIN_CRITICAL,
    PLUGIN_UNKNOWN,
};

/* A flag that is no field of a request. A list of them ends with one that has no name. */
struct flag {
    const char *name;  /* without its dashes */
    const char *value; /* what it takes, such as "FILE"; NULL for a switch */
    const char *help;
};

/* A table whose every field is a flag. */
struct flag_table {
    const struct field *fields;
    const char *member;    /* the object of the body that they go in; NULL for the body itself */
    const char *except[4]; /* fields that are no flags, such as one given as an argument */
};

#define COMMAND_MAX_TABLES 2
#define COMMAND_MAX_ARGUMENTS 4

struct invocation {
    const struct command *command;
    const char *arguments[COMMAND_MAX_ARGUMENTS]; /* NULL past the last */
    json_t *flags;                                /* name to texts; "true" for a switch */
    json_t *body;                                 /* what the tables' flags said */
};

struct command {
    const char *name;
    const char *arguments; /* for the usage line */
    int min_arguments;
    int max_arguments;
    const char *summary;
    const struct flag *flags;                     /* its own, beside the common ones; may be NULL */
    struct flag_table tables[COMMAND_MAX_TABLES]; /* of two flags with one name, the first counts */
    int (*refuse_usage)(int argc, char **argv);   /* gives the status in place of STATUS_USAGE */
    int (*run)(struct invocation *invocation);

    /* In place of `run`, for a command with a syntax of its own. argv[0] is its name. */
    int (*run_raw)(int argc, char **argv);
    void (*help)(void);
    void (*complete)(int position, const char *typed); /* the first argument is at 1 */
};

/* Ends with NULL. */
extern const struct command *const commands[];

/* NULL when there is none. */
const struct command *command_find(const char *name);

extern const struct command command_test;
extern const struct command command_sweep;
extern const struct command command_accept;
extern const struct command command_run;
extern const struct command command_show;
extern const struct command command_watch;
extern const struct command command_cancel;
extern const struct command command_list;
extern const struct command command_host;
extern const struct command command_topology;
extern const struct command command_check;
extern const struct command command_fleet;
extern const struct command command_compare;
extern const struct command command_perftest;

/* command_perftest for a program that was started under a tool's name, as argv[0] says. Like
 * perftest, it gives 1 for every failure. */
int command_perftest_linked(int argc, char **argv);

/* The last text given for a flag that is no field, or NULL. */
const char *invocation_flag(const struct invocation *invocation, const char *name);

/* Every text given for it, as an array, or NULL. */
const json_t *invocation_flags(const struct invocation *invocation, const char *name);

/* Runs a command that gets `path` from the host that is its argument, and prints the reply. */
int command_show_resource(const struct invocation *invocation, const char *path,
                          void (*print)(const json_t *reply));

/* The exit status for a document's verdict; STATUS_OK while it has none. */
int status_of_verdict(const json_t *document);

/* The exit status for the `status` of a check or of the fleet. */
enum plugin_status plugin_status_of(const json_t *document);
