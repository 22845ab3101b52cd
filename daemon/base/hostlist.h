/* Host lists as people have them: `node[01-16,20]`, `rack[1-2]n[1-4]`, `a,b c`, `[::1]:14791`,
 * `127.0.0.1:[15000-15003]`. Names keep their order, and a repeated one counts once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define HOSTLIST_MAX_HOSTS 8192
#define HOSTLIST_NAME_BYTES 272

/* Starts zeroed. */
struct hostlist {
    char **names;
    size_t count;
    char error[256]; /* why the last call failed, as a clause */
    bool too_long;   /* it failed on HOSTLIST_MAX_HOSTS */

    void *index;
    size_t capacity;
    size_t repeats;
};

/* Appends what `text` names; commas and white space separate its items. A range past the limit is
 * refused before it is expanded. After a failure the list must still be freed. */
bool hostlist_add(struct hostlist *list, const char *text);

/* Moves `text` to its next item and returns its length, or 0 at the end. Separators inside brackets
 * belong to the item. */
size_t hostlist_next_item(const char **text);

/* The index of `name`, whatever its letter case, or -1. */
int hostlist_find(const struct hostlist *list, const char *name);

/* By name, with node9 before node10. */
void hostlist_sort(struct hostlist *list);

/* Leaves it zeroed. */
void hostlist_free(struct hostlist *list);
