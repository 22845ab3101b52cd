#include "base/nearest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#define LONGEST 63

static void fold(const char *name, char out[LONGEST + 1])
{
    size_t length = 0;
    for (; name[length] && length < LONGEST; length++)
        out[length] = (char)(name[length] == '-' ? '_' : tolower((unsigned char)name[length]));
    out[length] = '\0';
}

/* Insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, const char *b)
{
    unsigned char cost[LONGEST + 1][LONGEST + 1] = {{0}};
    size_t a_length = strlen(a);
    size_t b_length = strlen(b);
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            int best = (int)(i + j);
            if (i > 0 && j > 0) {
                best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = MIN(best, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[a_length][b_length];
}

static bool contains(const char *whole, const char *part)
{
    return strlen(part) >= 3 && strstr(whole, part);
}

void nearest_offer(struct nearest *nearest, const char *name)
{
    char given[LONGEST + 1];
    char known[LONGEST + 1];
    fold(nearest->given, given);
    fold(name, known);

    /* A typo ranks first, then a name with a part left out ("size" for "size_bytes"), then any
     * similar name. Among equals the fewest edits win. */
    size_t edits = edit_distance(given, known);
    size_t rank = 0;
    if (edits <= 1 && edits < strlen(given))
        rank = 0;
    else if (contains(known, given) || contains(given, known))
        rank = strncmp(known, given, 3) == 0 ? 1 : 2;
    else if (edits * 5 <= MAX(strlen(given), strlen(known)) * 2)
        rank = 3;
    else
        return;

    size_t cost = rank * (LONGEST + 1) + edits;
    if (!nearest->best || cost < nearest->cost) {
        nearest->best = name;
        nearest->cost = cost;
    }
}

const char *nearest_name(const char *given, const char *const *names)
{
    struct nearest nearest = {.given = given};
    for (; *names; names++)
        nearest_offer(&nearest, *names);
    return nearest.best;
}
