/* Writing HTML and XML. Markup can come only from a literal format or an embedded file; every other
 * string is escaped, for an element's text and for a quoted attribute alike. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/embedded.h"

/* Its members are private. It must not move while it is open. */
struct markup {
    FILE *file;
    char *text;
    size_t size;
};

/* False when out of memory. */
bool markup_open(struct markup *out);

/* The text, from malloc, or NULL if memory ran out on the way. */
char *markup_close(struct markup *out, size_t *size);

/* Takes %s, %zu, %.0f to %.9f, and %%. In a %s, a character that XML forbids or that would not show
 * as itself is spelled out, as \u001b, and a byte that is not UTF-8 becomes U+FFFD. */
#define MARKUP(out, ...) markup_format(out, "" __VA_ARGS__)
void markup_format(struct markup *out, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void markup_include(struct markup *out, const struct embedded_file *file);
