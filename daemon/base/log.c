#include "base/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/text.h"

enum {
    MESSAGE_BYTES = 1024,
    ESCAPE_BYTES = 4,
};

static atomic_int threshold = LOG_LEVEL_INFO;

void log_set_level(enum log_level level)
{
    threshold = level;
}

void log_write(enum log_level level, const char *format, ...)
{
    static const char *const names[] = {"error", "warning", "info", "debug"};
    if ((int)level > threshold)
        return;

    char message[MESSAGE_BYTES];
    va_list args;
    va_start(args, format);
    text_vformat(message, sizeof message, format, args);
    va_end(args);

    char line[MESSAGE_BYTES * ESCAPE_BYTES];
    size_t length = 0;
    for (const unsigned char *c = (const unsigned char *)message; *c; c++) {
        if (*c < ' ' || *c == 0x7f)
            length += (size_t)snprintf(line + length, sizeof line - length, "\\x%02x", *c);
        else
            line[length++] = (char)*c;
    }
    (void)fprintf(stderr, "%s: %.*s\n", names[level], (int)length, line);
}
