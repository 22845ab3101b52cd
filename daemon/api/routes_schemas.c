/* /v1/openapi.json and /v1/schemas/NAME */
#include "api/api.h"
#include "base/embedded.h"
#include "base/text.h"

#define DESCRIPTION "openapi.json"

extern const struct embedded_file embedded_schemas[];

/* In the source tree the description lies beside the schemas; here it is a level above them. */
static void redirect_references(json_t *json)
{
    json_t *reference = json_object_get(json, "$ref");
    if (json_is_string(reference) && *json_string_value(reference) != '#')
        json_object_set_new(json, "$ref", json_sprintf("schemas/%s", json_string_value(reference)));
    const char *name;
    size_t index;
    json_t *member;
    json_object_foreach (json, name, member)
        redirect_references(member);
    json_array_foreach (json, index, member)
        redirect_references(member);
}

static void handle_description(struct exchange *exchange, void *arg)
{
    (void)arg;
    const struct embedded_file *file = embedded_find(embedded_schemas, DESCRIPTION);
    json_t *description = json_loadb((const char *)file->bytes, file->size, 0, NULL);
    redirect_references(description);
    exchange_reply(exchange, 200, description);
    json_decref(description);
}

static void handle_schema(struct exchange *exchange, void *arg)
{
    (void)arg;
    const struct embedded_file *file = embedded_find(embedded_schemas, exchange_segment(exchange));
    if (file) {
        exchange_reply_static(exchange, "application/json", file->bytes, file->size);
        return;
    }
    struct problem problem;
    problem_set(&problem, 404, "not_found", "There is no schema %s.", exchange_segment(exchange));
    for (file = embedded_schemas; file->name; file++)
        text_append(problem.allowed, sizeof problem.allowed, "%s%s", *problem.allowed ? ", " : "",
                    file->name);
    exchange_refuse(exchange, &problem);
}

const struct route api_schema_routes[] = {
    {"GET", "/v1/" DESCRIPTION, ACCESS_NONE, handle_description, NULL},
    {"GET", "/v1/schemas/*", ACCESS_NONE, handle_schema, NULL},
    {0},
};
