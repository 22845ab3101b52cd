#include "base/textfile.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uniconv.h>

#include "base/text.h"

#define MAX_BYTES ((size_t)16 << 20)

/* The text is terminated. Returns an errno value. */
static int read_all(FILE *file, size_t max_bytes, char **text, size_t *size)
{
    FILE *copy = open_memstream(text, size);
    if (!copy)
        return errno;
    char piece[BUFSIZ];
    int error = 0;
    for (size_t got, total = 0; !error && (got = fread(piece, 1, sizeof piece, file));)
        if ((total += got) >= max_bytes)
            error = EFBIG;
        else if (fwrite(piece, 1, got, copy) < got)
            error = ENOMEM;
    if (ferror(file))
        error = errno;
    return fclose(copy) != 0 && !error ? ENOMEM : error;
}

static bool is_utf16(const char *text)
{
    return strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0;
}

/* Replaces the text, which stays terminated. Returns an errno value. */
static int convert_utf16(char **text, size_t *size)
{
    size_t length = 0;
    char *converted = (char *)u8_conv_from_encoding("UTF-16", iconveh_question_mark, *text, *size,
                                                    NULL, NULL, &length);
    char *terminated = converted ? realloc(converted, length + 1) : NULL;
    if (!terminated) {
        int error = errno;
        free(converted);
        return error;
    }
    terminated[length] = '\0';
    free(*text);
    *text = terminated;
    *size = length;
    return 0;
}

static bool check_is_text(const char *text, size_t size, char *error, size_t error_size)
{
    if (is_utf16(text))
        return text_refuse(error, error_size, "line 1: it is saved as UTF-16; save it as UTF-8");
    if (strlen(text) == size)
        return true;
    int line = 1;
    for (; *text; text++)
        line += *text == '\n';
    return text_refuse(error, error_size, "line %d: it holds a NUL byte, so it is not UTF-8 text",
                       line);
}

static char *read_text(const char *path, size_t max_bytes, bool takes_utf16, char *error,
                       size_t error_size)
{
    char *text = NULL;
    size_t size = 0;
    FILE *file = fopen(path, "re");
    int failure = file ? read_all(file, max_bytes, &text, &size) : errno;
    if (file)
        (void)fclose(file);
    if (!failure && text && takes_utf16 && is_utf16(text))
        failure = convert_utf16(&text, &size);
    if (failure || !text)
        text_format(error, error_size, "cannot be read: %s", strerror(failure));
    else if (check_is_text(text, size, error, error_size))
        return text;
    free(text);
    return NULL;
}

char *textfile_read_up_to(const char *path, size_t max_bytes, char *error, size_t error_size)
{
    return read_text(path, max_bytes, false, error, error_size);
}

char *textfile_read_export(const char *path, size_t max_bytes, char *error, size_t error_size)
{
    char *text = read_text(path, max_bytes, true, error, error_size);
    if (text)
        text_copy(text, strlen(text) + 1, text);
    return text;
}

char *textfile_read(const char *path, char *error, size_t error_size)
{
    return textfile_read_up_to(path, MAX_BYTES, error, error_size);
}

char *textfile_read_in(const char *directory, const char *file)
{
    char path[PATH_MAX], error[128];
    bool fits = snprintf(path, sizeof path, "%s/%s", directory, file) < (int)sizeof path;
    return fits ? textfile_read(path, error, sizeof error) : NULL;
}

const char *textfile_skip_bom(const char *text)
{
    return strncmp(text, TEXTFILE_BOM, strlen(TEXTFILE_BOM)) == 0 ? text + strlen(TEXTFILE_BOM)
                                                                  : text;
}

char *textfile_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

char *textfile_next_line(char **rest)
{
    char *line = *rest;
    if (!*line)
        return NULL;
    char *end = line + strcspn(line, "\r\n");
    *rest = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
    *end = '\0';
    /* On any line, since files get concatenated. */
    return textfile_trim((char *)textfile_skip_bom(line));
}
