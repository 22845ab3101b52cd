#include "base/ini.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/textfile.h"

#define MAX_HEADING_BYTES 48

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

static bool take_heading(struct ini *ini, char *line)
{
    char *end = line + strcspn(line, "];");
    if (*end != ']' || end - line > MAX_HEADING_BYTES || !is_blank_or_comment(end + 1))
        return text_refuse(ini->why, sizeof ini->why,
                           "a heading is [name], alone on its line and under 48 characters");
    *end = '\0';
    return ini->heading(ini, textfile_trim(line + 1));
}

static bool take_pair(struct ini *ini, char *line)
{
    char *end = line + strcspn(line, "=:;");
    if (*end != '=' && *end != ':')
        return text_refuse(ini->why, sizeof ini->why,
                           "expected `key = value`, a [section] or a # comment");
    *end = '\0';
    char *key = textfile_trim(line);
    char *value = clean_value(end + 1);
    if (value)
        return ini->pair(ini, key, value);
    return text_refuse(ini->why, sizeof ini->why,
                       "%s: quotes must close, and go around the whole value", key);
}

bool ini_read(struct ini *ini, const char *text)
{
    char *copy = strdup(text);
    bool ok = copy || text_refuse(ini->why, sizeof ini->why, "out of memory");
    for (char *rest = copy, *next; ok && (next = textfile_next_line(&rest));) {
        ini->line++;
        ok = is_blank_or_comment(next) || (*next == '[' ? take_heading : take_pair)(ini, next);
    }
    free(copy);
    return ok;
}
