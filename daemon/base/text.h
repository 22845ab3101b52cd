/* Bounded strings. Results are always terminated and always valid UTF-8: a byte that is not, or
 * half a character left by truncation, becomes '?'. So they are safe to give to jansson. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define TEXT_QUOTE(token) #token
#define TEXT_OF(macro) TEXT_QUOTE(macro)

void text_copy(char *out, size_t size, const char *text);
void text_format(char *out, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void text_vformat(char *out, size_t size, const char *format, va_list args)
    __attribute__((format(printf, 3, 0)));
void text_append(char *out, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Either may be NULL, which is the same only as NULL. */
bool text_same(const char *one, const char *other);

/* text_format for the reason of a failure. Returns false. */
bool text_refuse(char *why, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define TEXT_MAX_RANDOM_DIGITS 64

/* Fills `out` with size - 1 random hexadecimal digits, which must be an even number. */
void text_random_hex(char *out, size_t size);
