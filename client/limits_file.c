#include "limits_file.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "accept/fields.h"
#include "base/ini.h"

static bool take_heading(struct ini *ini, char *name)
{
    return strcasecmp(name, "limits") == 0 ||
           text_refuse(ini->why, sizeof ini->why, "[%s] is no heading here; only [limits] is",
                       name);
}

/* The daemon would refuse the same, but could not name the line. */
static bool check_limit(struct ini *ini, const struct field *table, const char *key, json_t *value)
{
    struct accept_limits limits;
    struct problem problem;
    json_t *one = json_pack("{sO}", key, value);
    fields_clear(table, &limits);
    bool good = fields_read(table, one, &limits, &problem);
    json_decref(one);
    if (good)
        return true;
    text_copy(ini->why, sizeof ini->why, problem.detail);
    if (problem.allowed[0] && !strstr(problem.detail, problem.allowed))
        text_append(ini->why, sizeof ini->why, " Allowed: %s.", problem.allowed);
    return false;
}

static bool take_pair(struct ini *ini, char *key, char *text)
{
    json_t *limits = ini->arg;
    for (char *letter = key; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : tolower((unsigned char)*letter));
    if (!*text)
        return text_refuse(ini->why, sizeof ini->why, "%s has no value", key);
    if (json_object_get(limits, key))
        return text_refuse(ini->why, sizeof ini->why, "%s is given twice", key);
    if (json_object_set_new(limits, key, json_string(text)) != 0)
        return text_refuse(ini->why, sizeof ini->why, "it is not UTF-8 text");
    return check_limit(ini, fields_find(accept_fields, "limits")->members, key,
                       json_object_get(limits, key));
}

json_t *limits_file_parse(const char *text, char *error, size_t error_size)
{
    json_t *limits = json_object();
    struct ini ini = {.heading = take_heading, .pair = take_pair, .arg = limits};
    if (!ini_read(&ini, text))
        text_format(error, error_size, "line %d: %s", ini.line, ini.why);
    else if (json_object_size(limits) == 0)
        text_copy(error, error_size, "it sets no limit; write lines such as min_link_ratio = 90%");
    else
        return limits;
    json_decref(limits);
    return NULL;
}
