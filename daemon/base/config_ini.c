/* The config file's syntax. inih cuts lines at about 200 bytes, which a host list easily passes,
 * and knows no quotes. So it is shown each line's head, and values come from the whole line. */
#include <ctype.h>
#include <ini.h>
#include <stdlib.h>
#include <string.h>

#include "base/config_keys.h"
#include "base/text.h"
#include "base/textfile.h"

enum {
    MAX_HEADING_BYTES = 48, /* inih cuts longer names short */
};

struct reading {
    struct config *config;
    char *rest;
    char *line;
    int number;
    bool heading;  /* `line` opens a section */
    bool marked;   /* and inih has been given a marker after it */
    bool awaiting; /* inih has yet to report `line` */
    char *why;
};

/* inih reports no section that is empty, so each heading is followed by a marker line. */
static char *feed_line(char *out, int size, void *arg)
{
    struct reading *reading = arg;
    if (reading->heading && !reading->marked) {
        reading->marked = true;
        text_copy(out, (size_t)size, "marker=");
        return out;
    }
    if (reading->awaiting || *reading->why)
        return NULL;
    reading->line = textfile_next_line(&reading->rest);
    if (!reading->line)
        return NULL;
    reading->number++;
    reading->heading = *reading->line == '[';
    reading->marked = false;
    reading->awaiting = *reading->line && !strchr("#;", *reading->line);
    text_copy(out, (size_t)size - 2, reading->line);
    return out;
}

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

static bool take_heading(struct reading *reading, const char *section)
{
    const char *end = reading->line + strcspn(reading->line, "];");
    if (*end == ']' && end - reading->line <= MAX_HEADING_BYTES && is_blank_or_comment(end + 1))
        return config_keys_open_section(reading->config, section, reading->number, reading->why);
    text_copy(reading->why, CONFIG_WHY_BYTES,
              "a heading is [name], alone on its line and under 48 characters");
    return false;
}

static bool take_pair(struct reading *reading, const char *section, const char *name)
{
    char *value = clean_value(reading->line + strcspn(reading->line, "=:") + 1);
    struct config_entry entry = {(char *)name, value, reading->number};
    if (value)
        return config_keys_set(reading->config, *section ? section : "daemon", &entry,
                               reading->why);
    text_format(reading->why, CONFIG_WHY_BYTES,
                "%s: quotes must close, and go around the whole value", name);
    return false;
}

static int take_line(void *arg, const char *section, const char *name, const char *value)
{
    (void)value;
    struct reading *reading = arg;
    char copy[MAX_HEADING_BYTES + 1];
    text_copy(copy, sizeof copy, section);
    reading->awaiting = false;
    if (reading->heading)
        return take_heading(reading, textfile_trim(copy));
    return take_pair(reading, textfile_trim(copy), name);
}

bool config_ini_apply(struct config *config, const char *text, int *line,
                      char why[CONFIG_WHY_BYTES])
{
    char *copy = strdup(text);
    struct reading reading = {.config = config, .rest = copy, .why = why};
    *why = '\0';
    int status = copy ? ini_parse_stream(feed_line, &reading, take_line, &reading) : -1;
    if (status < 0)
        text_copy(why, CONFIG_WHY_BYTES, "out of memory");
    else if (status > 0 && !*why)
        text_copy(why, CONFIG_WHY_BYTES, "expected `key = value`, a [section] or a # comment");
    *line = reading.number;
    free(copy);
    return status == 0;
}
