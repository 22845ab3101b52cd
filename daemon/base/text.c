#include "base/text.h"

#include <assert.h>
#include <nettle/base16.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <unistr.h>

static void repair(char *text)
{
    uint8_t *at = (uint8_t *)text;
    const uint8_t *end = at + strlen(text);
    while ((at = (uint8_t *)u8_check(at, (size_t)(end - at))))
        *at++ = '?';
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

bool text_refuse(char *why, size_t size, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    text_vformat(why, size, format, args);
    va_end(args);
    return false;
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
    uint8_t bytes[TEXT_MAX_RANDOM_DIGITS / 2];
    size_t count = size / 2;
    assert(size % 2 == 1 && count <= sizeof bytes);
    if (getentropy(bytes, count) != 0)
        count = 0;
    base16_encode_update(out, count, bytes);
    out[2 * count] = '\0';
}

bool text_same(const char *one, const char *other)
{
    return one && other ? strcmp(one, other) == 0 : one == other;
}
