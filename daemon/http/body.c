#include "http/body.h"

#include <inttypes.h>
#include <string.h>

#include "base/textfile.h"

#define BAD_REQUEST 400

static bool starts_with(const char *bytes, size_t size, const char *prefix)
{
    return size >= strlen(prefix) && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

static bool nests_deeper(json_t *json, int64_t limit)
{
    if (limit == 0)
        return json_is_object(json) || json_is_array(json);
    size_t i;
    const char *key;
    json_t *inner;
    json_array_foreach (json, i, inner)
        if (nests_deeper(inner, limit - 1))
            return true;
    json_object_foreach (json, key, inner)
        if (nests_deeper(inner, limit - 1))
            return true;
    return false;
}

static bool check_form(const char *bytes, size_t size, struct problem *problem)
{
    if (size == 0)
        return problem_set(problem, BAD_REQUEST, "invalid_json",
                           "The body is empty; it must be a JSON object.");
    if (starts_with(bytes, size, "\xff\xfe") || starts_with(bytes, size, "\xfe\xff"))
        return problem_set(problem, BAD_REQUEST, "invalid_json",
                           "The body is UTF-16 from line 1 on; save it as UTF-8.");
    return true;
}

json_t *body_parse(const char *bytes, size_t size, int64_t max_nesting, struct problem *problem)
{
    if (starts_with(bytes, size, TEXTFILE_BOM)) {
        bytes += strlen(TEXTFILE_BOM);
        size -= strlen(TEXTFILE_BOM);
    }
    if (!check_form(bytes, size, problem))
        return NULL;
    json_error_t error;
    json_t *json = json_loadb(bytes, size, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    if (json ? nests_deeper(json, max_nesting)
             : json_error_code(&error) == json_error_stack_overflow) {
        json_decref(json);
        problem_set(problem, BAD_REQUEST, "limit_exceeded",
                    "The body nests deeper than %" PRId64 " levels (nesting under [limits]).",
                    max_nesting);
        return NULL;
    }
    if (!json)
        problem_set(problem, BAD_REQUEST, "invalid_json",
                    "The body is not valid JSON: line %d, column %d: %s.", error.line, error.column,
                    error.text);
    return json;
}
