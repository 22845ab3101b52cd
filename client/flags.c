#include "flags.h"

#include <string.h>

#include "base/nearest.h"
#include "output.h"

static const struct flag common_flags[] = {
    {"json", NULL, "Print JSON in place of a table"},
    {"token-file", "FILE", "Read the token from this file"},
    {"cacert", "FILE", "Use TLS, and trust the certificates in this file"},
    {"help", NULL, "Show this"},
    {0},
};

struct walk {
    void (*visit)(const struct flag_view *flag, void *arg);
    void *arg;
};

static void walk_flags(const struct walk *walk, const struct flag *flag)
{
    for (; flag && flag->name; flag++) {
        struct flag_view view = {.value = flag->value, .help = flag->help};
        text_copy(view.name, sizeof view.name, flag->name);
        text_copy(view.key, sizeof view.key, flag->name);
        walk->visit(&view, walk->arg);
    }
}

static const char *value_name(const struct field *field)
{
    static const char *const by_unit[] = {
        [UNIT_COUNT] = "N",         [UNIT_RATIO] = "RATIO",  [UNIT_BYTES] = "SIZE",
        [UNIT_BITS_PER_S] = "RATE", [UNIT_SECONDS] = "TIME", [UNIT_NS] = "TIME",
    };
    if (field->type == &field_bool)
        return NULL;
    if (field->type->is_map)
        return "NAME=VALUE";
    if (field->max > 0)
        return by_unit[field->unit];
    return field->choices ? "WORD" : "TEXT";
}

static bool is_excepted(const struct flag_table *table, const char *key)
{
    for (size_t i = 0; i < ARRAY_LENGTH(table->except); i++)
        if (table->except[i] && strcmp(key, table->except[i]) == 0)
            return true;
    return false;
}

static void walk_fields(const struct walk *walk, const struct flag_table *table,
                        const struct field *field, const char *prefix)
{
    for (; field && field->name; field++) {
        struct flag_view view = {.help = field->help, .field = field, .table = table};
        text_format(view.key, sizeof view.key, "%s%s%s", prefix, *prefix ? "." : "", field->name);
        if (is_excepted(table, view.key))
            continue;
        if (field->type) {
            view.value = value_name(field);
            text_copy(view.name, sizeof view.name, view.key);
            for (char *underscore = view.name; (underscore = strchr(underscore, '_'));)
                *underscore = '-';
            walk->visit(&view, walk->arg);
        }
        walk_fields(walk, table, field->members, view.key);
    }
}

void flags_each(const struct command *command,
                void (*visit)(const struct flag_view *flag, void *arg), void *arg)
{
    struct walk walk = {visit, arg};
    walk_flags(&walk, command->flags);
    for (const struct flag_table *table = command->tables;
         table < command->tables + COMMAND_MAX_TABLES; table++)
        walk_fields(&walk, table, table->fields, "");
    walk_flags(&walk, common_flags);
}

static bool is_separator(char c)
{
    return c == '-' || c == '_' || c == '.';
}

/* What is left of `name` after `start`, or NULL when it starts otherwise. */
static const char *after(const char *name, const char *start)
{
    for (; *start; name++, start++)
        if (*name != *start && !(is_separator(*name) && is_separator(*start)))
            return NULL;
    return name;
}

static bool may_be_left_out(const struct flag_view *flag, const char *ending)
{
    static const char *const units[] = {"-bytes", "-s", "-ns", "-bits-per-s"};
    if (!flag->field)
        return false;
    for (size_t i = 0; flag->field->unit != UNIT_COUNT && i < ARRAY_LENGTH(units); i++)
        if (strcmp(ending, units[i]) == 0)
            return true;
    return flag->field->type->is_map && strcmp(ending, "s") == 0;
}

struct search {
    const char *name;
    struct flag_view *found;
    bool any;
    struct nearest nearest;
    char meant[FLAG_NAME_BYTES];
};

static void consider(const struct flag_view *flag, void *arg)
{
    struct search *search = arg;
    const char *ending = after(flag->name, search->name);
    if (!ending && flag->table && flag->table->member) {
        const char *inner = after(search->name, flag->table->member);
        ending = inner && is_separator(*inner) ? after(flag->name, inner + 1) : NULL;
    }
    if (!search->any && ending && (!*ending || may_be_left_out(flag, ending))) {
        *search->found = *flag;
        search->any = true;
    }
}

bool flags_find(const struct command *command, const char *name, struct flag_view *found)
{
    struct search search = {.name = name, .found = found};
    flags_each(command, consider, &search);
    return search.any;
}

static void offer(const struct flag_view *flag, void *arg)
{
    struct search *search = arg;
    nearest_offer(&search->nearest, flag->name);
    if (search->nearest.best == flag->name) {
        text_copy(search->meant, sizeof search->meant, flag->name);
        search->nearest.best = search->meant;
    }
}

static bool refuse_unknown(const struct command *command, const char *name)
{
    struct search search = {.nearest.given = name};
    flags_each(command, offer, &search);
    if (strcmp(name, "token") == 0)
        output_error("anyone can read a command line, so the token is not taken there; set "
                     "RDMABENCH_TOKEN, or use --token-file");
    else if (search.meant[0])
        output_error("%s has no flag --%s; the nearest is --%s", command->name, name, search.meant);
    else
        output_error("%s has no flag --%s; see rdmabench %s --help", command->name, name,
                     command->name);
    return false;
}

static bool keep_own(struct invocation *invocation, const char *name, const char *value)
{
    if (!invocation_flags(invocation, name))
        json_object_set_new(invocation->flags, name, json_array());
    return json_array_append_new(json_object_get(invocation->flags, name),
                                 json_string_nocheck(value)) == 0;
}

static bool keep(struct invocation *invocation, const struct flag_view *flag, const char *value)
{
    if (!flag->field)
        return keep_own(invocation, flag->key, value);
    json_t *target = invocation->body;
    const char *member = flag->table->member;
    if (member && !json_is_object(json_object_get(target, member)))
        json_object_set_new(target, member, json_object());
    return fields_put(flag->table->fields, member ? json_object_get(target, member) : target,
                      flag->key, value);
}

/* Reads the flag at `**next`, and moves on to its value when that is a word of its own. */
static bool parse_flag(struct invocation *invocation, char ***next, char **end)
{
    const struct command *command = invocation->command;
    const char *word = **next + 2;
    const char *value = strchr(word, '=') ? strchr(word, '=') + 1 : NULL;
    char name[FLAG_NAME_BYTES];
    text_format(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);

    struct flag_view flag;
    if (!flags_find(command, name, &flag)) {
        const char *negated = value ? NULL : after(name, "no-");
        if (!negated || !flags_find(command, negated, &flag) || !flag.field || flag.value)
            return refuse_unknown(command, name);
        value = "false";
    }
    if (!flag.value && value && !flag.field)
        return output_error("--%s takes no value", flag.name);
    if (flag.value && !value) {
        if (*next + 1 == end || strncmp((*next)[1], "--", 2) == 0)
            return output_error("--%s needs a value: %s", flag.name, flag.value);
        value = *++*next;
    }
    if (flag.field && flag.field->type->is_map && !(value && strchr(value, '=')))
        return output_error("--%s takes %s", name, flag.value);
    return keep(invocation, &flag, value ? value : "true") || output_error("out of memory");
}

bool flags_parse(const struct command *command, int argc, char **argv,
                 struct invocation *invocation)
{
    *invocation = (struct invocation){command, {0}, json_object(), json_object()};
    int count = 0;
    for (char **next = argv; next < argv + argc; next++) {
        const char *word = *next;
        if (strcmp(word, "-h") == 0) {
            keep_own(invocation, "help", "true");
        } else if (strncmp(word, "--", 2) == 0) {
            if (!parse_flag(invocation, &next, argv + argc))
                return false;
        } else if (word[0] == '-' && word[1]) {
            return output_error("%s has no flag %s; flags have two dashes, and perftest's go after "
                                "rdmabench perftest",
                                command->name, word);
        } else if (count == command->max_arguments) {
            return output_error("\"%s\" is one argument too many: rdmabench %s %s", word,
                                command->name, command->arguments);
        } else {
            invocation->arguments[count++] = word;
        }
    }
    if (count < command->min_arguments && !invocation_flag(invocation, "help"))
        return output_error("an argument is missing: rdmabench %s %s", command->name,
                            command->arguments);
    return true;
}

const json_t *invocation_flags(const struct invocation *invocation, const char *name)
{
    return json_object_get(invocation->flags, name);
}

const char *invocation_flag(const struct invocation *invocation, const char *name)
{
    const json_t *texts = invocation_flags(invocation, name);
    return json_string_value(json_array_get(texts, json_array_size(texts) - 1));
}
