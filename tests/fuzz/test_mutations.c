/* Every fuzz target on seeded mutations of its seeds: quick, repeatable, and without clang. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <cmocka.h>

#include "../unit/source_path.h"
#include "base/text.h"
#include "base/textfile.h"
#include "targets.h"

enum {
    ROUNDS = 3000,
    MAX_SEEDS = 64,
    INPUT_BYTES = 8192,
};

struct seeds {
    char *file;
    const char *items[MAX_SEEDS];
    size_t count;
};

struct input {
    char bytes[INPUT_BYTES];
    size_t size;
};

static unsigned short random_state[3];

static size_t below(size_t limit)
{
    return (size_t)nrand48(random_state) % MAX(limit, 1);
}

static struct seeds load_seeds(const char *name)
{
    char path[128];
    char error[256];
    text_format(path, sizeof path, "tests/fuzz/seeds/%s.txt", name);
    struct seeds seeds = {.file = textfile_read(source_path(path), error, sizeof error)};
    if (!seeds.file)
        fail_msg("%s: %s", path, error);
    for (char *next = seeds.file, *end; next && (end = strstr(next, "\n%%\n")); next = end + 4) {
        assert_true(seeds.count < MAX_SEEDS);
        *end = '\0';
        seeds.items[seeds.count++] = next;
    }
    assert_true(seeds.count > 0);
    return seeds;
}

static void replace(struct input *input, size_t at, size_t cut, const char *with, size_t length)
{
    cut = MIN(cut, input->size - at);
    if (input->size - cut + length > INPUT_BYTES)
        return;
    memmove(input->bytes + at + length, input->bytes + at + cut, input->size - at - cut);
    memcpy(input->bytes + at, with, length);
    input->size = input->size - cut + length;
}

static void mutate(struct input *input, const struct seeds *seeds)
{
    static const char *const awkward[] = {
        "0",  "-1", "1e308", "1e-320", "nan", "65536", "4294967296", "9223372036854775807",
        "\"", "[",  "]",     ",",      ":",   "\r\n",  "%s%n",       "\xef\xbb\xbf",
        " ",  "",   "null",  "\xc3",
    };
    size_t at = below(input->size + 1);
    const char *word = awkward[below(ARRAY_LENGTH(awkward))];
    const char *piece = seeds->items[below(seeds->count)];
    piece += below(strlen(piece));
    char run[600];
    memset(run, below(2) ? *piece : (int)below(256), sizeof run);

    switch (below(5)) {
    case 0:
        replace(input, at, 1, run, 1);
        break;
    case 1:
        replace(input, at, below(16), "", 0);
        break;
    case 2:
        replace(input, at, below(3), word, strlen(word));
        break;
    case 3:
        replace(input, at, below(8), piece, strnlen(piece, 1 + below(32)));
        break;
    default:
        replace(input, at, 0, run, below(sizeof run));
    }
}

static void survives_mutations(void **state)
{
    const struct fuzz_target *target = *state;
    struct seeds seeds = load_seeds(target->name);
    for (size_t i = 0; i < seeds.count; i++)
        if (!fuzz_run(target, seeds.items[i], strlen(seeds.items[i])))
            fail_msg("this seed is refused: %s", seeds.items[i]);

    memset(random_state, 1, sizeof random_state);
    int taken = 0;
    for (int round = 0; seeds.count > 0 && round < ROUNDS; round++) {
        struct input input = {0};
        const char *seed = seeds.items[below(seeds.count)];
        replace(&input, 0, 0, seed, strlen(seed));
        for (size_t left = 1 + below(3); left > 0; left--)
            mutate(&input, &seeds);
        taken += fuzz_run(target, input.bytes, input.size);
    }
    assert_in_range(taken, 1, ROUNDS - 1);
    free(seeds.file);
}

int main(void)
{
    int failed = 0;
    for (const struct fuzz_target *target = fuzz_targets; target->name; target++) {
        const struct CMUnitTest tests[] = {{.name = target->name,
                                            .test_func = survives_mutations,
                                            .initial_state = (void *)target}};
        failed += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failed != 0;
}
