/* JSON arrays of names, such as a leaf's hosts, for people. */
#pragma once

#include <jansson.h>

struct names_text {
    char text[1200];
};

/* "?" where there is no text. */
const char *names_at(const json_t *names, size_t index);

/* "a, b, c", or of more than four "a ... z (26)". */
struct names_text names_brief(const json_t *names);

/* Prints up to `most`, and counts the rest. It ends no line. */
void names_print(const json_t *names, size_t most);
