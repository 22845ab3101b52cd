#include "reply.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "command.h"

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
