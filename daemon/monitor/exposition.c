#include "monitor/exposition.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

void exposition_open(struct exposition *out)
{
    *out = (struct exposition){0};
    out->stream = open_memstream(&out->text, &out->size);
}

char *exposition_close(struct exposition *out)
{
    if (!out->stream)
        return NULL;
    bool failed = ferror(out->stream);
    if (fclose(out->stream) == 0 && !failed)
        return out->text;
    free(out->text);
    return NULL;
}

void exposition_family(struct exposition *out, const char *name, const char *help)
{
    text_copy(out->name, sizeof out->name, name);
    out->help = help;
}

static void write_heading(struct exposition *out)
{
    const char *last_word = strrchr(out->name, '_');
    bool counts = last_word && strcmp(last_word, "_total") == 0;
    fprintf(out->stream, "# HELP %s %s\n# TYPE %s %s\n", out->name, out->help, out->name,
            counts ? "counter" : "gauge");
    out->help = NULL;
}

static void write_escaped(FILE *stream, const char *text)
{
    for (; *text; text++) {
        if (strchr("\\\"\n", *text))
            fputc('\\', stream);
        fputc(*text == '\n' ? 'n' : *text, stream);
    }
}

void exposition_sample(struct exposition *out, double value, ...)
{
    if (!out->stream || !isfinite(value))
        return;
    if (out->help)
        write_heading(out);
    fputs(out->name, out->stream);
    bool labelled = false;
    va_list labels;
    va_start(labels, value);
    for (const char *name; (name = va_arg(labels, const char *));) {
        const char *text = va_arg(labels, const char *);
        if (!text || !*text)
            continue;
        fprintf(out->stream, "%c%s=\"", labelled ? ',' : '{', name);
        write_escaped(out->stream, text);
        fputc('"', out->stream);
        labelled = true;
    }
    va_end(labels);
    fputs(labelled ? "} " : " ", out->stream);
    fprintf(out->stream, value == floor(value) ? "%.0f\n" : "%.15g\n", value);
}

void exposition_single(struct exposition *out, const char *name, double value, const char *help)
{
    exposition_family(out, name, help);
    exposition_sample(out, value, NULL);
}
