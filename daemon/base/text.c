#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

/* The length of the character at `c`, or 0 when it is not valid UTF-8. */
static size_t character_length(const unsigned char *c)
{
    static const unsigned smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*c < 0x80)
        return 1;
    if (*c < 0xc0 || *c >= 0xf8)
        return 0;
    size_t length = 2 + (size_t)(*c >= 0xe0) + (size_t)(*c >= 0xf0);
    unsigned value = *c & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((c[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (c[i] & 0x3f);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000))
        return 0;
    return length;
}

static void repair(char *text)
{
    while (*text) {
        size_t length = character_length((const unsigned char *)text);
        if (length == 0)
            *text++ = '?';
        text += length;
    }
}

void text_vformat(char *out, size_t size, const char *format, va_list args)
{
    if (vsnprintf(out, size, format, args) < 0)
        out[0] = '\0';
    repair(out);
}

void text_format(char *out, size_t size, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    text_vformat(out, size, format, args);
    va_end(args);
}

void text_copy(char *out, size_t size, const char *text)
{
    size_t length = text ? strnlen(text, size - 1) : 0;
    memmove(out, text ? text : "", length);
    out[length] = '\0';
    repair(out);
}

void text_append(char *out, size_t size, const char *format, ...)
{
    size_t used = strlen(out);
    va_list args;
    va_start(args, format);
    text_vformat(out + used, size - used, format, args);
    va_end(args);
}

void text_random_hex(char *out, size_t size)
{
    size_t filled = 0;
    while (filled < size - 1) {
        ssize_t got = getrandom(out + filled, size - 1 - filled, 0);
        if (got < 0 && errno != EINTR)
            break;
        filled += got > 0 ? (size_t)got : 0;
    }
    for (size_t i = 0; i < filled; i++)
        out[i] = "0123456789abcdef"[out[i] & 0xf];
    out[filled] = '\0';
}
