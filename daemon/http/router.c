/* Finds a request's route, and checks its query parameters against the route's list. */
#include <string.h>

#include "base/nearest.h"
#include "base/text.h"
#include "http/internal.h"

enum {
    NAME_BYTES = 64,
    VALUE_BYTES = 1024,
};

static bool path_matches(const char *pattern, const char *path, char *segment)
{
    size_t before = strcspn(pattern, "*");
    if (strncmp(pattern, path, before) != 0)
        return false;
    pattern += before;
    path += before;
    size_t length = 0;
    if (*pattern == '*') {
        pattern++;
        length = strcspn(path, "/");
        if (length == 0)
            return false;
    }
    text_format(segment, EXCHANGE_SEGMENT_BYTES, "%.*s", (int)length, path);
    return strcmp(pattern, path + length) == 0;
}

bool router_match(struct exchange *exchange, const char *method, const char *path)
{
    const struct server *server = exchange->server;
    const char *wanted = strcmp(method, "HEAD") == 0 ? "GET" : method;
    char allowed[NAME_BYTES] = "";
    struct nearest nearest = {.given = path};
    for (const struct route_table *t = server->tables; t < server->tables + server->table_count;
         t++)
        for (const struct route *route = t->routes; route->method; route++) {
            if (!strchr(route->path, '*'))
                nearest_offer(&nearest, route->path);
            if (!path_matches(route->path, path, exchange->segment))
                continue;
            if (strcmp(route->method, wanted) == 0) {
                exchange->route = route;
                exchange->route_arg = t->arg;
                exchange->file_bytes = route == t->routes ? t->file_bytes : 0;
                return true;
            }
            text_append(allowed, sizeof allowed, "%s%s", *allowed ? ", " : "", route->method);
        }

    if (*allowed) {
        exchange_add_header(exchange, MHD_HTTP_HEADER_ALLOW, allowed);
        return problem_set(&exchange->problem, MHD_HTTP_METHOD_NOT_ALLOWED, "method_not_allowed",
                           "%.200s takes %s, not %.20s.", path, allowed, method);
    }
    if (nearest.best)
        return problem_set(&exchange->problem, MHD_HTTP_NOT_FOUND, "not_found",
                           "There is no route %.200s; did you mean %s?", path, nearest.best);
    return problem_set(&exchange->problem, MHD_HTTP_NOT_FOUND, "not_found",
                       "There is no route %.200s; /v1/openapi.json lists them.", path);
}

static bool is_listed(const char *names, const char *name)
{
    for (size_t length; *names; names += length + (names[length] == ' ')) {
        length = strcspn(names, " ");
        if (length == strlen(name) && strncmp(names, name, length) == 0)
            return true;
    }
    return false;
}

static bool take_parameter(struct exchange *exchange, const char *name, const char *value)
{
    struct problem *problem = &exchange->problem;
    const char *known = exchange->route->parameters ? exchange->route->parameters : "";
    if (strcmp(known, "*") != 0 && !is_listed(known, name))
        return problem_set(problem, MHD_HTTP_BAD_REQUEST, "invalid_parameter",
                           "Unknown query parameter \"%s\"; this route takes %s.", name,
                           *known ? known : "none");
    if (json_object_get(exchange->parameters, name))
        return problem_set(problem, MHD_HTTP_BAD_REQUEST, "invalid_parameter",
                           "The query parameter \"%s\" is given twice.", name);
    if (strlen(value) >= VALUE_BYTES ||
        json_object_set_new(exchange->parameters, name, json_string(value)) != 0)
        return problem_set(problem, MHD_HTTP_BAD_REQUEST, "invalid_parameter",
                           "The query parameter \"%s\" must be UTF-8 text of under %d bytes.", name,
                           VALUE_BYTES);
    return true;
}

static mhd_result visit_parameter(void *arg, enum MHD_ValueKind kind, const char *key,
                                  const char *value)
{
    (void)kind;
    value = value ? value : "";
    if (!*key && !*value)
        return MHD_YES;
    char name[NAME_BYTES];
    text_copy(name, sizeof name, key);
    return take_parameter(arg, name, value) ? MHD_YES : MHD_NO;
}

bool router_read_query(struct exchange *exchange)
{
    MHD_get_connection_values(exchange->http, MHD_GET_ARGUMENT_KIND, visit_parameter, exchange);
    return exchange->problem.status == 0;
}
