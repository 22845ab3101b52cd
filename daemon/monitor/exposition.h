/* Prometheus's text format. */
#pragma once

#include <stdio.h>

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct exposition {
    FILE *stream; /* NULL when out of memory; writing then does nothing */
    char *text;
    size_t size;
    char name[96];
    const char *help; /* NULL once the family's heading is written */
};

void exposition_open(struct exposition *out);

/* Returns the text, which the caller frees, and sets `size`. NULL when out of memory. */
char *exposition_close(struct exposition *out);

/* Begins a family: a counter when its name ends in _total, else a gauge. One that gets no sample
 * leaves no trace. `help` is a literal. */
void exposition_family(struct exposition *out, const char *name, const char *help);

/* Label names and values follow in turns, then NULL. A value of NaN writes no sample, and a label
 * whose value is NULL or empty is left out. */
void exposition_sample(struct exposition *out, double value, ...) __attribute__((sentinel));

/* A family of one sample. */
void exposition_single(struct exposition *out, const char *name, double value, const char *help);
