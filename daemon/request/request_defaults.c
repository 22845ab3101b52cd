/* Request fields in the config: a site's [defaults], and probe modules. */
#include <stdlib.h>
#include <string.h>

#include "request/request_internal.h"

json_t *request_body_from_entries(const struct config_entries *entries)
{
    json_t *body = json_object();
    for (size_t i = 0; body && i < entries->count; i++) {
        if (!fields_put(request_fields, body, entries->items[i].key, entries->items[i].value)) {
            json_decref(body);
            return NULL;
        }
    }
    return body;
}

static bool read_entry(struct config_entry *entry, struct request *request, struct problem *problem)
{
    json_t *body = request_body_from_entries(&(struct config_entries){entry, 1});
    bool read =
        body ? fields_read(request_fields, body, request, problem) : problem_no_memory(problem);
    json_decref(body);
    return read;
}

bool request_check_defaults(const struct config_entries *entries, struct problem *problem,
                            int *line)
{
    struct request request;
    request_clear(&request);
    for (size_t i = 0; i < entries->count; i++) {
        *line = entries->items[i].line;
        if (!read_entry(&entries->items[i], &request, problem))
            return false;
        if (request.peer[0])
            return field_refuse(problem, "invalid_field", "/peer", request.peer, NULL,
                                "only a request can name it, not the config");
    }
    return true;
}

static bool is_listed(const char *name, const char *const *names)
{
    for (; *names; names++)
        if (strcmp(name, *names) == 0)
            return true;
    return false;
}

static bool names_a_port(const json_t *body)
{
    const json_t *local = json_object_get(body, "local");
    const json_t *remote = json_object_get(body, "remote");
    return field_is_given(body, "rail") || field_is_given(local, "rail") ||
           field_is_given(remote, "rail") || field_is_given(local, "device") ||
           field_is_given(remote, "device") || field_is_given(local, "address") ||
           field_is_given(remote, "address");
}

static bool is_of_load(const char *key)
{
    return strncmp(key, "load.", strlen("load.")) == 0;
}

/* Whether the body sets the same thing through another field, which this default would override. */
static bool is_overruled(const char *key, const char *name, const json_t *body)
{
    static const char *const port_choosers[] = {"rail", "device", "port", NULL};
    if (is_of_load(key))
        return false;
    if (is_listed(name, port_choosers))
        return names_a_port(body);
    if (strncmp(key, "expect.", strlen("expect.")) == 0) {
        const json_t *expect = json_object_get(body, "expect");
        const json_t *shared = json_object_get(expect, name);
        return json_is_object(shared) ? field_is_given(shared, strrchr(key, '.') + 1)
                                      : field_is_given(expect, name);
    }
    return strcmp(name, "labels") != 0 && field_is_given(body, name);
}

/* Whether a default applies to this kind of test. A site's traffic settings are not meant for
 * pings, and an expectation that a test cannot measure would make it inconclusive. */
static bool suits(const char *key, const char *name, const struct request *request)
{
    static const char *const traffic[] = {"verb",       "transport", "direction", "size_bytes",
                                          "iterations", "warmup_s",  "qps",       "threads",
                                          "memory",     "timeout_s", NULL};
    static const char *const rates[] = {"min_bits_per_s", "min_link_ratio", "cooldown_s", NULL};
    if (is_of_load(key))
        return request->load.on;
    if ((strstr(key, "expect.forward.") && request->direction == DIRECTION_REVERSE) ||
        (strstr(key, "expect.reverse.") && request->direction == DIRECTION_FORWARD))
        return false;
    if (is_listed(name, rates))
        return request->kind == KIND_BANDWIDTH;
    if (strcmp(name, "max_p99_ns") == 0)
        return request->kind != KIND_BANDWIDTH;
    if (strcmp(name, "max_loss_ratio") == 0)
        return !transport_of(request->transport)->reliable;
    return request->kind != KIND_PING || !is_listed(name, traffic);
}

/* Parses `body` over the defaults that are `taken`. False too when one does not belong there. */
static bool parse_over(const bool *taken, const json_t *body, const struct config *config,
                       struct request *request, struct problem *problem)
{
    const struct config_entries *defaults = &config->defaults;
    request_clear(request);
    for (size_t i = 0; i < defaults->count; i++) {
        bool loaded = request->load.on;
        if (taken[i] && !read_entry(&defaults->items[i], request, problem))
            return false;
        /* A site's settings for loads ask for none. */
        if (is_of_load(defaults->items[i].key))
            request->load.on = loaded;
    }
    if (!request_resolve(body, config, request, problem))
        return false;
    for (size_t i = 0; i < defaults->count; i++) {
        const char *key = defaults->items[i].key;
        const char *name = taken[i] ? fields_find(request_fields, key)->name : NULL;
        if (name && (is_overruled(key, name, body) || !suits(key, name, request)))
            return false;
    }
    return true;
}

/* Defaults must not make a valid request invalid. If the whole set does, they are added one at a
 * time, and those that conflict are skipped. */
bool request_parse_over_defaults(const json_t *body, const struct config *config,
                                 struct request *request, struct problem *problem)
{
    size_t count = config->defaults.count;
    bool *taken = malloc(count * sizeof *taken);
    if (!taken)
        return problem_no_memory(problem);
    memset(taken, true, count * sizeof *taken);
    bool valid = parse_over(taken, body, config, request, problem);
    if (!valid) {
        memset(taken, false, count * sizeof *taken);
        /* Twice, since one default may need a later one, as srq needs a verb with receives. */
        for (size_t turn = 0; turn < 2 * count; turn++) {
            bool *candidate = &taken[turn % count];
            if (*candidate)
                continue;
            *candidate = true;
            *candidate = parse_over(taken, body, config, request, problem);
        }
        valid = parse_over(taken, body, config, request, problem);
    }
    free(taken);
    return valid;
}
