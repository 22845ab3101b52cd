/* Writing for people. Text from a daemon may hold anything, so all of it goes through here, where
 * control characters are escaped. Colour and the progress line appear only on a terminal. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD,
};

/* A terminal, and NO_COLOR is not set. */
bool output_has_colour(FILE *stream);

/* To stdout. A newline at the very end of `format` is kept; any other is escaped. */
void output_print(enum style style, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* While it is on, output_print begins each line with "#". */
void output_set_commented(bool on);

/* One line on stderr, after the program's name. Returns false. */
bool output_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

void output_json(const json_t *json);
void output_json_line(const json_t *json);

/* Offers the shell `dashes` and `name` as one word, if that begins with `typed`. */
void output_completion(const char *typed, const char *dashes, const char *name);

/* The columns that output_print takes for `text`. */
size_t output_width(const char *text);

enum style output_verdict_style(const char *verdict);

bool output_shows_progress(void);

/* Replaces the progress line on stderr; other output wipes it. A bar comes first unless `done`,
 * from 0 to 1, is negative. */
void output_progress(double done, const char *format, ...) __attribute__((format(printf, 2, 3)));
void output_progress_clear(void);
