#include "base/hostfile.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "base/textfile.h"

#define BLANKS " \t"
#define ANY_SEPARATOR BLANKS ",;"
/* After a colon, a number up to this is MPICH's count of processes, and a larger one is a port. */
#define MOST_PROCESSES 1024
#define HTTPS_PORT 443

struct hostfile_reader {
    struct hostlist *list;
    int line;
    int lines_with_text; /* in the whole file */
    int lines_read;
    const char *separators; /* these two are of a table; NULL without a header */
    int column;
    int counted_lines;      /* such as `node1 8` */
    int first_counted_line; /* 0 unless it is the first with text */
    int title_line;         /* of the first host such as `Rack`, or 0 */
    bool has_lower_case;    /* some host does not begin with a capital */
};

static bool is_number(const char *word)
{
    return *word && !word[strspn(word, "0123456789")];
}

static bool is_capitalised_word(const char *word)
{
    size_t length = 0;
    while (isalpha((unsigned char)word[length]))
        length++;
    return isupper((unsigned char)*word) && !word[length];
}

static bool is_heading(const char *word)
{
    static const char *const headings[] = {
        "host",  "hosts",    "hostname",  "hostnames", "host name", "host_name", "node",
        "nodes", "nodename", "node name", "node_name", "nodelist",  "fqdn"};
    size_t length = strcspn(word, ":");
    for (size_t i = 0; i < ARRAY_LENGTH(headings); i++)
        if (length == strlen(headings[i]) && strncasecmp(word, headings[i], length) == 0 &&
            (!word[length] || !word[length + 1]))
            return true;
    return false;
}

/* Cuts the next cell from `*rest`, without its quotes and outer blanks; NULL at the end. Cells may
 * be empty unless blanks part them. Separators inside quotes or a range belong to the cell. */
static char *take_cell(char **rest, const char *separators)
{
    if (!*rest)
        return NULL;
    bool by_blanks = strchr(separators, ' ');
    char *start = *rest + strspn(*rest, by_blanks ? separators : " ");
    char *end = start;
    for (bool quoted = false, ranged = false;
         *end && (quoted || ranged || !strchr(separators, *end)); end++) {
        quoted ^= *end == '"';
        ranged = !quoted && (*end == '[' || (ranged && *end != ']'));
    }
    *rest = *end ? end + 1 : NULL;
    if (by_blanks && start == end)
        return NULL;
    start += start < end && *start == '"';
    while (end > start && strchr(BLANKS "\"", end[-1]))
        end--;
    *end = '\0';
    return start;
}

static bool refuse(struct hostfile_reader *reader, const char *word, const char *why)
{
    return text_refuse(reader->list->error, sizeof reader->list->error, "\"%.60s\" %s", word, why);
}

static bool add_host(struct hostfile_reader *reader, char *word)
{
    if (is_number(word))
        return refuse(reader, word, "is a number, not a host; begin each line with its host");
    if (is_heading(word) || (*word && word[strlen(word) - 1] == ':' && !strstr(word, "::")))
        return refuse(
            reader, word,
            "looks like a title; put # before all that is above the header or the first host");
    if (strpbrk(word, BLANKS) && !strchr(word, '['))
        return refuse(reader, word, "is not one host");
    if (!reader->separators && !reader->title_line && is_capitalised_word(word))
        reader->title_line = reader->line;
    reader->has_lower_case |= !isupper((unsigned char)*word);
    /* A bare IPv6 address has several colons, and no port. */
    char *colon = strrchr(word, ':');
    if (colon && colon > word && (colon == strchr(word, ':') || colon[-1] == ']') &&
        is_number(colon + 1)) {
        unsigned long number = strtoul(colon + 1, NULL, 10);
        if (number == HTTPS_PORT)
            return refuse(
                reader, word,
                "may give a port or a count of processes; give hosts on that port as an argument");
        if (number <= MOST_PROCESSES)
            *colon = '\0';
    }
    return hostlist_add(reader->list, word);
}

/* Whether `line` heads a table, whose column of hosts is then known. */
static bool read_header(struct hostfile_reader *reader, const char *line)
{
    if (strchr(line, '='))
        return false;
    char copy[1024];
    text_copy(copy, sizeof copy, line);
    const char *separators = strchr(line, '\t')  ? "\t"
                             : strchr(line, ';') ? ";"
                             : strchr(line, ',') ? ","
                                                 : " ";
    char *rest = copy;
    int column = 0;
    for (const char *cell; (cell = take_cell(&rest, separators)); column++) {
        /* Among words, as in "GPU nodes", only the first can be told from a title's. */
        if (!is_heading(cell) || (column > 0 && *separators == ' '))
            continue;
        bool alone = column == 0 && (!rest || !rest[strspn(rest, ANY_SEPARATOR)]);
        /* "hosts: node1 node2" */
        if (!alone && *separators == ' ' && strchr(cell, ':'))
            return false;
        reader->separators = alone ? NULL : separators;
        reader->column = column;
        return true;
    }
    return false;
}

static bool read_row(struct hostfile_reader *reader, char *line)
{
    char *cell = take_cell(&line, reader->separators);
    for (int column = 0; cell && column < reader->column; column++)
        cell = take_cell(&line, reader->separators);
    if (cell && *cell)
        return add_host(reader, cell);
    return text_refuse(reader->list->error, sizeof reader->list->error,
                       "a row has nothing in the column of hosts");
}

/* Such as `slots=8`, `slots = 8`, or Grid Engine's `all.q@node1`. */
static bool begins_settings(const char *word, const char *rest)
{
    return strpbrk(word, "=@") || (rest && rest[strspn(rest, BLANKS)] == '=');
}

/* Only a file of one line can list several hosts on it. Elsewhere they could be a title, or
 * columns. */
static bool read_words(struct hostfile_reader *reader, char *line)
{
    char *first = take_cell(&line, ANY_SEPARATOR);
    if (!first || !add_host(reader, first))
        return false;
    for (char *word; (word = take_cell(&line, ANY_SEPARATOR)) && !begins_settings(word, line);) {
        if (is_number(word)) {
            reader->counted_lines++;
            reader->first_counted_line =
                reader->lines_read ? reader->first_counted_line : reader->line;
        } else if (*word && reader->lines_with_text > 1) {
            return refuse(
                reader, word,
                "may be a second host, a column or part of a title; write one host a line, "
                "head the column \"host\", or put # before the line");
        } else if (*word && !add_host(reader, word)) {
            return false;
        }
    }
    return true;
}

/* Moves `*text` past a line. Returns its length without any comment, or 0 when it has no text. */
static size_t take_line(const char **text)
{
    size_t length = strcspn(*text, "#\r\n");
    bool empty = strspn(*text, ANY_SEPARATOR "\"") >= length;
    *text += strcspn(*text, "\r\n");
    *text += **text == '\r';
    *text += **text == '\n';
    return empty ? 0 : length;
}

static bool read_line(struct hostfile_reader *reader, const char *start, size_t length)
{
    char *line = strndup(start, length);
    if (!line)
        return text_refuse(reader->list->error, sizeof reader->list->error, "out of memory");
    bool read = (reader->lines_read == 0 && read_header(reader, line)) ||
                (reader->separators ? read_row : read_words)(reader, line);
    reader->lines_read++;
    free(line);
    return read;
}

bool hostfile_read(struct hostlist *list, const char *text)
{
    struct hostfile_reader reader = {.list = list};
    text = textfile_skip_bom(text);
    for (const char *rest = text; *rest;)
        reader.lines_with_text += take_line(&rest) > 0;
    bool read = true;
    while (read && *text) {
        const char *start = text;
        size_t length = take_line(&text);
        reader.line++;
        read = length == 0 || read_line(&reader, start, length);
    }
    /* "Rack 4" */
    if (read && reader.first_counted_line && reader.counted_lines == 1 &&
        reader.lines_with_text > 1) {
        text_copy(list->error, sizeof list->error,
                  "only the first line has a number after its word, so it may be a title; put # "
                  "before it, or drop the number");
        reader.line = reader.first_counted_line;
        read = false;
    }
    if (read && reader.title_line && reader.has_lower_case) {
        text_copy(list->error, sizeof list->error,
                  "a capitalised word among other hosts may be a title; put # before it, or write "
                  "the host in lower case");
        reader.line = reader.title_line;
        read = false;
    }
    if (!read)
        text_append(list->error, sizeof list->error, " (line %d)", reader.line);
    return read;
}
