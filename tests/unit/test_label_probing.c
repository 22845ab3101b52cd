/* What a test makes of its probe, over paths that lose a share of their packets. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/number.h"
#include "test/label_probing.h"

#define LABELS 8
#define ATTEMPTS 6
#define PROBES 1000

/* The percentages that are lost. */
struct losses {
    unsigned small[2][LABELS]; /* by the sender's role */
    unsigned full[2][LABELS];
};

static uint64_t random_state = 1;

static bool passes(unsigned loss)
{
    return number_random(&random_state) % 100 >= loss;
}

/* Returns the attempt that was acknowledged, from 1, or 0. */
static int send_write(unsigned loss, unsigned loss_back, bool *arrived)
{
    for (int attempt = 1; attempt <= ATTEMPTS; attempt++) {
        bool got_there = passes(loss);
        *arrived |= got_there;
        if (got_there && passes(loss_back))
            return attempt;
    }
    return 0;
}

static void probe_label(const struct losses *losses, int role, int label, struct outcome sides[2])
{
    struct path_probe_result *own = &sides[role].probed;
    unsigned back = losses->small[!role][label];
    bool arrived = false;
    int small = send_write(losses->small[role][label], back, &arrived);
    sides[!role].probed.received |= (uint64_t)arrived << label;
    if (!small)
        return;
    int full = send_write(losses->full[role][label], back, &arrived);
    own->acknowledged |= UINT64_C(1) << label;
    own->too_narrow |= (uint64_t)!full << label;
    own->resent |= (uint64_t)(small > 1 || full > 1) << label;
}

/* How many probes end as flow_label_blocked, which clears both ports. */
static int count_blocked(const struct losses *losses)
{
    static struct driver driver;
    int count = 0;
    for (int i = 0; i < PROBES; i++) {
        struct outcome sides[2] = {0};
        driver = (struct driver){.outcomes = {&sides[0], &sides[1]}, .probed_labels.count = LABELS};
        for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
            for (int label = 0; label < LABELS; label++)
                probe_label(losses, role, label, sides);
        count += !label_probing_judge(&driver);
    }
    return count;
}

static struct losses bad_cable(unsigned small, unsigned full)
{
    struct losses losses;
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        for (int label = 0; label < LABELS; label++) {
            losses.small[role][label] = small;
            losses.full[role][label] = full;
        }
    return losses;
}

static void a_bad_cable_blocks_no_label(void **state)
{
    static const unsigned cables[][2] = {{30, 30}, {50, 50}, {70, 70}, {2, 60}, {2, 80}};
    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(cables); i++) {
        struct losses losses = bad_cable(cables[i][0], cables[i][1]);
        assert_in_range(count_blocked(&losses), 0, PROBES / 100);
    }
}

static void a_dead_or_narrow_path_blocks_its_labels(void **state)
{
    (void)state;
    for (int bad = 1; bad < LABELS; bad++) {
        struct losses dead = {0};
        struct losses narrow = {0};
        for (int label = 0; label < bad; label++)
            dead.small[ROLE_LOCAL][label] = narrow.full[ROLE_REMOTE][label] = 100;
        assert_int_equal(count_blocked(&dead), PROBES);
        assert_int_equal(count_blocked(&narrow), PROBES);
    }
}

static void a_little_loss_does_not_hide_a_dead_path(void **state)
{
    struct losses losses = bad_cable(1, 1);
    (void)state;
    for (int label = 0; label < LABELS / 2; label++)
        losses.small[ROLE_LOCAL][label] = 100;
    assert_in_range(count_blocked(&losses), PROBES * 99 / 100, PROBES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_cable_blocks_no_label),
        cmocka_unit_test(a_dead_or_narrow_path_blocks_its_labels),
        cmocka_unit_test(a_little_loss_does_not_hide_a_dead_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
