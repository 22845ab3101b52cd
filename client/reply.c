#include "reply.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/textfile.h"
#include "command.h"
#include "output.h"

#define MAX_SAVED_BYTES ((size_t)1 << 30)

bool reply_names_file(const char *name)
{
    return strpbrk(name, "./") || access(name, F_OK) == 0;
}

json_t *reply_load(const char *file)
{
    char why[256];
    json_error_t error;
    char *text = textfile_read_up_to(file, MAX_SAVED_BYTES, why, sizeof why);
    json_t *json = text ? json_loads(textfile_skip_bom(text), 0, &error) : NULL;
    if (!text)
        output_error("%s: %s", file, why);
    else if (!json)
        output_error("%s, line %d: %s", file, error.line, error.text);
    free(text);
    return json;
}

json_t *reply_get(const json_t *json, const char *path)
{
    char key[128];
    size_t length = strcspn(path, ".");
    text_format(key, sizeof key, "%.*s", (int)length, path);
    json_t *member = json_object_get(json, key);
    if (path[length])
        return reply_get(member, path + length + 1);
    return json_is_null(member) ? NULL : member;
}

const char *reply_text(const json_t *json, const char *path, const char *otherwise)
{
    const char *text = json_string_value(reply_get(json, path));
    return text ? text : otherwise;
}

double reply_number(const json_t *json, const char *path)
{
    const json_t *number = reply_get(json, path);
    return json_is_number(number) ? json_number_value(number) : NAN;
}

bool reply_is(const json_t *json, const char *path, const char *text)
{
    return strcmp(reply_text(json, path, ""), text) == 0;
}

bool reply_is_finished(const json_t *document)
{
    return reply_is(document, "state", "completed") || reply_is(document, "state", "failed") ||
           reply_is(document, "state", "cancelled");
}

int status_of_verdict(const json_t *document)
{
    if (reply_is(document, "verdict", "fail"))
        return STATUS_FAIL;
    bool open = !reply_is_finished(document);
    return open || reply_is(document, "verdict", "pass") ? STATUS_OK : STATUS_INCONCLUSIVE;
}

enum plugin_status plugin_status_of(const json_t *document)
{
    if (reply_is(document, "status", "ok"))
        return PLUGIN_OK;
    if (reply_is(document, "status", "warning"))
        return PLUGIN_WARNING;
    return reply_is(document, "status", "critical") ? PLUGIN_CRITICAL : PLUGIN_UNKNOWN;
}
