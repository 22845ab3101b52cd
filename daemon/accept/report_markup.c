#include "accept/report_markup.h"

#include <assert.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unictype.h>
#include <unistr.h>

bool markup_open(struct markup *out)
{
    *out = (struct markup){0};
    out->file = open_memstream(&out->text, &out->size);
    return out->file != NULL;
}

char *markup_close(struct markup *out, size_t *size)
{
    bool failed = ferror(out->file);
    if (fclose(out->file) != 0 || failed) {
        free(out->text);
        return NULL;
    }
    *size = out->size;
    return out->text;
}

static void put_character(FILE *file, ucs4_t character)
{
    uint8_t bytes[4];
    /* A bidirectional control would turn round the text that follows it. */
    if (uc_is_property_iso_control(character) || uc_is_property_bidi_control(character) ||
        uc_is_property_not_a_character(character))
        fprintf(file, "\\u%04x", character);
    else if (character < 0x80 && strchr("&<>\"'", (int)character))
        fprintf(file, "&#%u;", character);
    else
        fwrite(bytes, 1, (size_t)u8_uctomb(bytes, character, sizeof bytes), file);
}

static void put_text(FILE *file, const char *text)
{
    const uint8_t *end = (const uint8_t *)text + strlen(text);
    for (const uint8_t *at = (const uint8_t *)text; at < end;) {
        ucs4_t character;
        at += u8_mbtouc(&character, at, (size_t)(end - at));
        put_character(file, character);
    }
}

void markup_format(struct markup *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    for (const char *at; (at = strchr(format, '%'));) {
        fwrite(format, 1, (size_t)(at - format), out->file);
        format = at + 1 + strcspn(at + 1, "suf%") + 1;
        if (at[1] == 's') {
            put_text(out->file, va_arg(args, const char *));
        } else if (at[1] == 'z') {
            fprintf(out->file, "%zu", va_arg(args, size_t));
        } else if (at[1] == '%') {
            fputc('%', out->file);
        } else {
            assert(at[1] == '.' && at[3] == 'f');
            fprintf(out->file, "%.*f", at[2] - '0', va_arg(args, double));
        }
    }
    fputs(format, out->file);
    va_end(args);
}

void markup_include(struct markup *out, const struct embedded_file *file)
{
    fwrite(file->bytes, 1, file->size, out->file);
}
