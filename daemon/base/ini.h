/* The syntax of the config file and of a file of limits: headings, `key = value` with optional
 * quotes, and comments. */
#pragma once

#include <stdbool.h>

#define INI_WHY_BYTES 512

/* Set the first three members, and zero the rest. A callback refuses its line by filling in `why`
 * and returning false. Texts are lent until ini_read returns. */
struct ini {
    bool (*heading)(struct ini *ini, char *name);
    bool (*pair)(struct ini *ini, char *key, char *value);
    void *arg;

    int line; /* the one being read, and after a failure the bad one */
    char why[INI_WHY_BYTES];
};

bool ini_read(struct ini *ini, const char *text);
