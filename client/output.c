#include "output.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <unistr.h>
#include <uniwidth.h>

#include "base/text.h"

#define LINE_BYTES 4096
#define BAR_COLUMNS 16
#define ESCAPE_COLUMNS 4

static bool progress_shown;
static bool commented;
static bool line_begun;

static bool is_terminal(FILE *stream)
{
    const char *type = getenv("TERM");
    return isatty(fileno(stream)) && !(type && strcmp(type, "dumb") == 0);
}

bool output_has_colour(FILE *stream)
{
    const char *no_colour = getenv("NO_COLOR");
    return !(no_colour && *no_colour) && is_terminal(stream);
}

/* Writes up to `room` columns of valid UTF-8, or with no stream only counts them. */
static size_t write_escaped(FILE *stream, const char *text, size_t room)
{
    size_t columns = 0;
    ucs4_t character;
    for (const uint8_t *at = (const uint8_t *)text, *next; (next = u8_next(&character, at));
         at = next) {
        int width = uc_width(character, "UTF-8");
        columns += width < 0 ? ESCAPE_COLUMNS : (size_t)width;
        if (columns > room)
            break;
        if (stream && width < 0)
            fprintf(stream, "\\x%02x", character);
        else if (stream)
            fwrite(at, 1, (size_t)(next - at), stream);
    }
    return columns;
}

size_t output_width(const char *text)
{
    return write_escaped(NULL, text, SIZE_MAX);
}

void output_print(enum style style, const char *format, ...)
{
    static const char *const codes[] = {
        [STYLE_BOLD] = "1",     [STYLE_DIM] = "2",    [STYLE_GOOD] = "1;32",
        [STYLE_WARNING] = "33", [STYLE_BAD] = "1;31",
    };
    char text[LINE_BYTES];
    va_list args;
    va_start(args, format);
    text_vformat(text, sizeof text, format, args);
    va_end(args);
    bool ends_line = *format && format[strlen(format) - 1] == '\n';
    if (ends_line && *text && text[strlen(text) - 1] == '\n')
        text[strlen(text) - 1] = '\0';

    output_progress_clear();
    if (commented && !line_begun)
        fputs(ends_line && !*text ? "#" : "# ", stdout);
    line_begun = !ends_line;
    bool styled = style != STYLE_PLAIN && output_has_colour(stdout);
    if (styled)
        printf("\033[%sm", codes[style]);
    write_escaped(stdout, text, SIZE_MAX);
    printf("%s%s", styled ? "\033[0m" : "", ends_line ? "\n" : "");
}

void output_set_commented(bool on)
{
    commented = on;
}

bool output_error(const char *format, ...)
{
    char text[LINE_BYTES];
    va_list args;
    va_start(args, format);
    text_vformat(text, sizeof text, format, args);
    va_end(args);
    output_progress_clear();
    fflush(stdout);
    fputs("rdmabench: ", stderr);
    write_escaped(stderr, text, SIZE_MAX);
    fputc('\n', stderr);
    return false;
}

static void write_json(const json_t *json, size_t layout)
{
    /* JSON leaves the control characters above ASCII as they are, and some terminals obey them. */
    size_t escapes = isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0;
    output_progress_clear();
    json_dumpf(json, stdout, layout | escapes | JSON_REAL_PRECISION(15) | JSON_ENCODE_ANY);
    putchar('\n');
}

void output_json(const json_t *json)
{
    write_json(json, JSON_INDENT(2));
}

void output_json_line(const json_t *json)
{
    write_json(json, JSON_COMPACT);
}

void output_completion(const char *typed, const char *dashes, const char *name)
{
    char word[LINE_BYTES];
    text_format(word, sizeof word, "%s%s", dashes, name);
    if (strncmp(word, typed, strlen(typed)) == 0)
        puts(word);
}

enum style output_verdict_style(const char *verdict)
{
    if (strcmp(verdict, "pass") == 0)
        return STYLE_GOOD;
    return strcmp(verdict, "fail") == 0 ? STYLE_BAD : STYLE_WARNING;
}

bool output_shows_progress(void)
{
    return is_terminal(stderr);
}

void output_progress(double done, const char *format, ...)
{
    if (!output_shows_progress())
        return;
    char text[LINE_BYTES] = "";
    for (int i = 0; done >= 0 && i < BAR_COLUMNS; i++)
        text_append(text, sizeof text, "%s%c%s", i == 0 ? "[" : "",
                    i + 0.5 < done * BAR_COLUMNS ? '#' : '.', i == BAR_COLUMNS - 1 ? "] " : "");
    va_list args;
    va_start(args, format);
    text_vformat(text + strlen(text), sizeof text - strlen(text), format, args);
    va_end(args);

    /* A line that wraps could not be replaced. */
    struct winsize window = {0};
    bool sized = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
    fflush(stdout);
    fputc('\r', stderr);
    write_escaped(stderr, text, sized ? window.ws_col - 1U : 79);
    fputs("\033[K", stderr);
    progress_shown = true;
}

void output_progress_clear(void)
{
    if (progress_shown)
        fputs("\r\033[K", stderr);
    progress_shown = false;
}
