/* The config file's syntax: headings, `key = value` with optional quotes, and comments. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/config_keys.h"
#include "base/text.h"
#include "base/textfile.h"

#define MAX_HEADING_BYTES 48

struct config_reading {
    struct config *config;
    const char *section;
    int number;
    char *why;
};

static bool is_blank_or_comment(const char *text)
{
    text += strspn(text, " \t");
    return !*text || *text == '#' || *text == ';';
}

/* Takes off quotes and a trailing comment, in place. NULL when a quote is left open. */
static char *clean_value(char *value)
{
    char *start = value + strspn(value, " \t");
    if (*start == '"' || *start == '\'') {
        char *end = strchr(start + 1, *start);
        if (!end || !is_blank_or_comment(end + 1))
            return NULL;
        *end = '\0';
        return start + 1;
    }
    for (char *c = value; *c; c++)
        if (isblank((unsigned char)c[0]) && (c[1] == '#' || c[1] == ';')) {
            *c = '\0';
            break;
        }
    return textfile_trim(value);
}

static bool take_heading(struct config_reading *reading, char *line)
{
    char *end = line + strcspn(line, "];");
    if (*end != ']' || end - line > MAX_HEADING_BYTES || !is_blank_or_comment(end + 1))
        return text_refuse(reading->why, CONFIG_WHY_BYTES,
                           "a heading is [name], alone on its line and under 48 characters");
    *end = '\0';
    reading->section = textfile_trim(line + 1);
    return config_keys_open_section(reading->config, reading->section, reading->number,
                                    reading->why);
}

static bool take_pair(struct config_reading *reading, char *line)
{
    char *end = line + strcspn(line, "=:;");
    if (*end != '=' && *end != ':')
        return text_refuse(reading->why, CONFIG_WHY_BYTES,
                           "expected `key = value`, a [section] or a # comment");
    *end = '\0';
    struct config_entry entry = {textfile_trim(line), clean_value(end + 1), reading->number};
    if (entry.value)
        return config_keys_set(reading->config, reading->section, &entry, reading->why);
    return text_refuse(reading->why, CONFIG_WHY_BYTES,
                       "%s: quotes must close, and go around the whole value", line);
}

bool config_ini_apply(struct config *config, const char *text, int *line,
                      char why[CONFIG_WHY_BYTES])
{
    char *copy = strdup(text);
    struct config_reading reading = {config, "daemon", 0, why};
    bool ok = copy != NULL;
    text_copy(why, CONFIG_WHY_BYTES, ok ? "" : "out of memory");
    for (char *rest = copy, *next; ok && (next = textfile_next_line(&rest));) {
        reading.number++;
        ok = is_blank_or_comment(next) || (*next == '[' ? take_heading : take_pair)(&reading, next);
    }
    *line = reading.number;
    free(copy);
    return ok;
}
