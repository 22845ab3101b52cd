#include "sweep/hosts.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define REFUSE(pointer, ...)                                                                       \
    field_refuse(problem, "invalid_field", pointer, NULL, NULL, __VA_ARGS__)

static bool add_text(struct hostlist *list, const json_t *value, const char *pointer,
                     struct problem *problem)
{
    size_t before = list->count;
    if (!json_is_string(value))
        return REFUSE(pointer, "it takes a host list such as node[01-16], or an array of them");
    if (!hostlist_add(list, json_string_value(value)))
        return field_refuse(problem, list->too_long ? "limit_exceeded" : "invalid_field", pointer,
                            json_string_value(value), NULL, "%s", list->error);
    for (size_t i = before; i < list->count; i++)
        if (!request_peer_is_valid(list->names[i]))
            return field_refuse(problem, "invalid_field", pointer, list->names[i],
                                "a name, IPv4 or [IPv6], with an optional port",
                                "\"%.100s\" is no host's address", list->names[i]);
    return true;
}

static bool add_list(struct hostlist *list, const json_t *value, const char *pointer,
                     struct problem *problem)
{
    if (!json_is_array(value))
        return add_text(list, value, pointer, problem);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!add_text(list, json_array_get(value, i), pointer, problem))
            return false;
    return true;
}

/* Finds the one host that `name` stands for, and adds it if it is new. */
static bool add_one(struct hostlist *list, const json_t *name, const char *pointer, uint32_t *index,
                    struct problem *problem)
{
    struct hostlist one = {0};
    bool valid = add_text(&one, name, pointer, problem);
    if (valid && one.count != 1)
        REFUSE(pointer, "\"%.100s\" is not one host", json_string_value(name));
    bool added = valid && one.count == 1 && add_text(list, name, pointer, problem);
    if (added)
        *index = (uint32_t)hostlist_find(list, one.names[0]);
    hostlist_free(&one);
    return added;
}

static bool read_pairs(struct sweep_request *request, struct problem *problem)
{
    const json_t *pairs = request->fields.pairs;
    size_t count = json_array_size(pairs);
    if (count == 0)
        return REFUSE("/pairs", "it takes an array such as [[\"node1\", \"node2\"]]");
    request->pairs = calloc(count, sizeof *request->pairs);
    if (!request->pairs)
        return problem_no_memory(problem);
    for (size_t i = 0; i < count; i++) {
        char pointer[32];
        const json_t *pair = json_array_get(pairs, i);
        uint32_t *ends = request->pairs[i].ends;
        text_format(pointer, sizeof pointer, "/pairs/%zu", i);
        if (json_array_size(pair) != 2)
            return REFUSE(pointer, "a pair is an array of two hosts");
        for (size_t end = 0; end < 2; end++)
            if (!add_one(&request->hosts, json_array_get(pair, end), pointer, &ends[end], problem))
                return false;
        if (ends[0] == ends[1])
            return REFUSE(pointer, "it names one host twice; the pattern loopback does that");
    }
    request->spec.schedule.pattern.pairs = request->pairs;
    request->spec.schedule.pattern.pair_count = count;
    return true;
}

static bool read_peers(struct sweep_request *request, struct problem *problem)
{
    struct hostlist peers = {0};
    bool read = add_list(&peers, request->fields.peers, "/peers", problem) &&
                (peers.count > 0 || REFUSE("/peers", "it names no host"));
    for (size_t i = 0; read && i < peers.count; i++)
        if (hostlist_find(&request->hosts, peers.names[i]) >= 0)
            read = REFUSE("/peers", "%.100s is among the hosts too", peers.names[i]);
    hostlist_free(&peers);
    request->spec.schedule.pattern.first_peer = (uint32_t)request->hosts.count;
    return read && add_list(&request->hosts, request->fields.peers, "/peers", problem);
}

static bool read_target(struct sweep_request *request, struct problem *problem)
{
    json_t *name = json_string(request->fields.target);
    bool read =
        add_one(&request->hosts, name, "/target", &request->spec.schedule.pattern.target, problem);
    json_decref(name);
    return read;
}

/* After the target. They may be among the hosts, and then send nothing to it. */
static bool read_bystanders(struct sweep_request *request, struct problem *problem)
{
    struct pattern_spec *pattern = &request->spec.schedule.pattern;
    const json_t *given = request->fields.bystanders;
    struct hostlist two = {0};
    bool listed = add_list(&two, given, "/bystanders", problem);
    if (listed && two.count != 2)
        REFUSE("/bystanders", "it takes two hosts, as in node7,node8");
    bool read =
        listed && two.count == 2 && add_list(&request->hosts, given, "/bystanders", problem);
    for (size_t end = 0; read && end < 2; end++)
        pattern->bystanders.ends[end] = (uint32_t)hostlist_find(&request->hosts, two.names[end]);
    hostlist_free(&two);
    if (read && pattern_is_bystander(pattern, pattern->target))
        return REFUSE("/bystanders", "the target cannot be one of them");
    return read &&
           (request->hosts.count > 3 || REFUSE("/bystanders", "they leave the incast no sender"));
}

static bool check_given(bool given, bool needed, const char *pointer, const char *patterns,
                        struct problem *problem)
{
    if (needed && !given)
        return field_refuse(problem, "missing_field", pointer, NULL, NULL, "%s needs it", patterns);
    return given == needed || REFUSE(pointer, "it is only for %s", patterns);
}

static bool check_fit_for_pattern(const struct sweep_fields *fields, struct problem *problem)
{
    enum pattern_kind kind = fields->pattern;
    if (!fields->hosts && kind != PATTERN_PAIRS)
        return field_refuse(problem, "missing_field", "/hosts", NULL, NULL,
                            "this field is required where the config has no [fleet], as in "
                            "{\"hosts\": \"node[01-16]\"}");
    if (fields->bystanders && kind != PATTERN_INCAST)
        return REFUSE("/bystanders", "it is only for the pattern incast");
    return check_given(fields->peers, kind == PATTERN_BIPARTITE, "/peers", "the pattern bipartite",
                       problem) &&
           check_given(fields->pairs, kind == PATTERN_PAIRS, "/pairs", "the pattern pairs",
                       problem) &&
           check_given(fields->target[0], pattern_is_shared(kind), "/target",
                       "an incast or an outcast", problem);
}

bool sweep_hosts_read(struct sweep_request *request, struct problem *problem)
{
    const struct sweep_fields *fields = &request->fields;
    if (!check_fit_for_pattern(fields, problem) ||
        (fields->hosts && !add_list(&request->hosts, fields->hosts, "/hosts", problem)))
        return false;
    if (fields->hosts && request->hosts.count == 0)
        return REFUSE("/hosts", "it names no host");
    if ((fields->peers && !read_peers(request, problem)) ||
        (fields->pairs && !read_pairs(request, problem)) ||
        (fields->target[0] && !read_target(request, problem)) ||
        (fields->bystanders && !read_bystanders(request, problem)))
        return false;
    if ((int64_t)request->hosts.count < fields->min_hosts)
        return REFUSE("/min_hosts", "it asks for %d, and there are only %zu",
                      (int)fields->min_hosts, request->hosts.count);
    request->spec.schedule.pattern.host_count = (uint32_t)request->hosts.count;
    return request->hosts.count > 1 || fields->pattern == PATTERN_LOOPBACK ||
           REFUSE("/hosts", "it names one host, and only the pattern loopback needs no more");
}

/* `text` may hold several, with commas or spaces between. */
static bool add_rails(struct rail_choice *rails, const char *text, const char *separators,
                      struct problem *problem)
{
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        if (rails->count == PORT_MATRIX_MAX_RAILS || length >= PORT_MATRIX_NAME_BYTES)
            return REFUSE("/rails", "it takes at most %d names of %d bytes", PORT_MATRIX_MAX_RAILS,
                          PORT_MATRIX_NAME_BYTES - 1);
        text_format(rails->names[rails->count++], PORT_MATRIX_NAME_BYTES, "%.*s", (int)length,
                    text);
        text += length;
    }
    return true;
}

bool sweep_rails_read(struct sweep_request *request, struct problem *problem)
{
    const json_t *rails = request->fields.rails;
    bool listed = json_is_array(rails);
    size_t count = listed ? json_array_size(rails) : rails != NULL;
    for (size_t i = 0; i < count; i++) {
        char text[FIELD_TEXT_BYTES];
        char why[FIELD_WHY_BYTES] = "";
        if (!field_scalar(listed ? json_array_get(rails, i) : rails, text, why))
            return REFUSE("/rails", "it takes same, all, or a list of rails");
        request->spec.schedule.cross_rails = !listed && strcasecmp(text, "all") == 0;
        if (request->spec.schedule.cross_rails || (!listed && strcasecmp(text, "same") == 0))
            return true;
        if (!add_rails(&request->rails, text, listed ? "" : ", ", problem))
            return false;
    }
    return !rails || request->rails.count > 0 || REFUSE("/rails", "it names no rail");
}
