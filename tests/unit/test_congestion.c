#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/text.h"
#include "localize/congestion.h"

#define LINK_BITS_PER_S 100e9
#define TEST_BYTES 1e9

/* A port's counters, as name=change. The first of a name stands. */
#define MLX5_VF                                                                                    \
    "np_ecn_marked_roce_packets=0 np_cnp_sent=0 rp_cnp_handled=0 rp_cnp_ignored=0 "                \
    "packet_seq_err=0"
#define MLX5 MLX5_VF " rx_prio3_pause=0 tx_prio3_pause=0 tx_prio3_bytes=1e9 rx_prio3_bytes=3e9"
#define MARKS "np_ecn_marked_roce_packets=9000 np_cnp_sent=300 "
#define HANDLES "rp_cnp_handled=100 "
#define PAUSED "rx_prio3_pause=500 "
#define RESENDS "packet_seq_err=40 "

static const struct congestion_expect nothing = {(enum congestion_control)(-1), -1, -1};
static struct congestion congestion;
static struct congestion_reading reading;

static struct congestion_end end_of(const char *text, enum way way)
{
    struct counters changes = {0};
    struct congestion_end end = {0};
    for (char *next = NULL; text && *text; text = next + strspn(next, " ")) {
        int length = (int)strcspn(text, "=");
        struct counter change = {.value = (uint64_t)strtod(text + length + 1, &next)};
        text_format(change.name, sizeof change.name, "%.*s", length, text);
        counters_add(&changes, &change);
    }
    if (text)
        congestion_read_counters(&end, &changes, way);
    counters_free(&changes);
    return end;
}

/* Three senders, which together get `filled` of the link. NULL counters were not read. */
static void add_round(const char *target, const char *first, const char *others, double filled)
{
    for (int i = 0; i < 3; i++) {
        struct congestion_end ends[2] = {end_of(i ? others : first, WAY_SEND),
                                         end_of(target, WAY_RECEIVE)};
        congestion_add_test(&congestion,
                            &(struct congestion_test){i ? "others" : "first", ends,
                                                      filled * LINK_BITS_PER_S / 3, TEST_BYTES});
    }
    congestion_close_round(&congestion, LINK_BITS_PER_S);
}

static void run_incast(const char *target, const char *first, const char *others, double filled)
{
    congestion = (struct congestion){.roce = true};
    add_round(target, first, others, filled);
}

static const char *status_for(struct congestion_expect expect)
{
    congestion_read(&congestion, &expect, &reading);
    return congestion_status(&reading);
}

/* The first letter of the verdict for each of ecn, pfc and lossy. */
static const char *verdicts(void)
{
    static char letters[4];
    for (int control = CONTROL_ECN; control <= CONTROL_LOSSY; control++) {
        status_for((struct congestion_expect){control, -1, -1});
        letters[control] = verdict_name(reading.verdicts[CONGESTION_OF_CONTROL])[0];
    }
    return letters;
}

static void each_set_of_counters_has_its_reading(void **state)
{
    static const struct {
        const char *target, *first, *others;
        double filled;
        const char *status, *verdicts, *words;
    } cases[] = {
        {MARKS MLX5, HANDLES MLX5, HANDLES MLX5, 0.9, "healthy", "pfp", "handled 300 of 300"},
        {MARKS MLX5, HANDLES PAUSED MLX5, HANDLES MLX5, 0.9, "healthy", "pff", "500 pauses"},
        {MLX5, PAUSED MLX5, PAUSED MLX5, 0.9, "never_marked", "fpf", "paused 1500 times"},
        {"np_ecn_marked_roce_packets=5 " MLX5, PAUSED MLX5, PAUSED MLX5, 0.9, "never_marked", "fpf",
         "threshold"},
        {MARKS MLX5, MLX5, MLX5, 0.9, "notifications_lost", "fff", "senders handled 0"},
        {MARKS MLX5, "rp_cnp_ignored=100 " MLX5, HANDLES MLX5, 0.9, "notifications_lost", "fff",
         "first on first"},
        {"np_cnp_sent=0 " MARKS MLX5, MLX5, MLX5, 0.9, "notifications_lost", "fff", "sent no"},
        {MLX5, RESENDS MLX5, RESENDS MLX5, 0.9, "lossy", "ffp", "No packet was marked"},
        {MARKS MLX5, HANDLES RESENDS MLX5, HANDLES RESENDS MLX5, 0.3, "lossy", "ffp", "120 times"},
        {MLX5, PAUSED RESENDS MLX5, PAUSED RESENDS MLX5, 0.3, "lossy", "fff", "headroom"},
        /* In a read, the target asks again. */
        {RESENDS MLX5, MLX5, MLX5, 0.9, "lossy", "ffp", "40 times"},
        /* Loss that congestion need not have caused. */
        {MLX5, RESENDS MLX5, RESENDS MLX5, 0.3, "unknown", "iii", "nothing shows"},
        {MLX5, RESENDS MLX5, MLX5, 0.9, "unknown", "iii", "only by one sender"},
        {"rx_crc_errors_phy=70 " MLX5, RESENDS MLX5, RESENDS MLX5, 0.9, "unknown", "iii", "damage"},
        /* Nothing happened. */
        {MLX5, MLX5, MLX5, 0.9, "unknown", "iii", "did not congest"},
        {"tx_prio3_pause=80 " MLX5, MLX5, MLX5, 0.5, "unknown", "iii", "host itself"},
        /* mlx5 with flow control off, which then lists no counter of pauses. */
        {MARKS MLX5_VF " rx_prio0_bytes=3e9", HANDLES MLX5_VF " tx_prio0_bytes=1e9",
         HANDLES MLX5_VF " tx_prio0_bytes=1e9", 0.9, "healthy", "pfp", "0 pauses"},
        /* Counters are missing: in a container, on a lost host, on Soft-RoCE and on an E810. */
        {MARKS MLX5_VF, HANDLES MLX5_VF, HANDLES MLX5_VF, 0.9, "unknown", "ifi", "of pauses"},
        {MARKS MLX5, NULL, MLX5, 0.9, "unknown", "ifi", "of notifications"},
        {"rcvd_seq_err=0", "rcvd_seq_err=90", "rcvd_seq_err=90", 0.9, "unknown", "iii",
         "no counter of ECN marks"},
        {"RxECNMrkd=900 cnpSent=90 ip4InDiscards=0", "cnpHandled=30 rx_priority_3_xoff.nic=0",
         "cnpHandled=30 rx_priority_3_xoff.nic=0", 0.9, "unknown", "ifp", "of lost packets"},
        {"rx_ecn_marked_pkts=900 tx_cnp_pkts=90 seq_err_naks_rcvd=0",
         "rx_cnp_pkts=30 rx_pfc_frames=0 seq_err_naks_rcvd=0",
         "rx_cnp_pkts=30 rx_pfc_frames=0 seq_err_naks_rcvd=0", 0.9, "healthy", "pfp", "90 of 90"},
    };
    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        run_incast(cases[i].target, cases[i].first, cases[i].others, cases[i].filled);
        const char *letters = verdicts();
        const char *status = status_for(nothing);
        const char *text = reading.text[CONGESTION_OF_CONTROL];
        if (strcmp(status, cases[i].status) != 0 || strcmp(letters, cases[i].verdicts) != 0 ||
            !strstr(text, cases[i].words))
            fail_msg("case %zu is %s, %s: %s", i, status, letters, text);
    }
}

static void the_target_counts_once_a_round(void **state)
{
    (void)state;
    run_incast(MARKS MLX5, HANDLES MLX5, HANDLES MLX5, 0.9);
    add_round(MARKS MLX5, HANDLES MLX5, HANDLES MLX5, 0.9);
    congestion_close_round(&congestion, LINK_BITS_PER_S);
    assert_int_equal(congestion.senders, 3);
    assert_true(congestion.counts[CONGESTION_MARKED] == 18000);
    assert_true(congestion.counts[CONGESTION_CNP_HANDLED] == 600);
    add_round(MARKS MLX5, NULL, HANDLES MLX5, 0.9);
    assert_true(isnan(congestion.counts[CONGESTION_CNP_HANDLED]));
}

static void counters_that_are_not_the_incasts_say_nothing(void **state)
{
    (void)state;
    run_incast(MARKS MLX5, HANDLES MLX5, HANDLES MLX5, 0.9);
    congestion.busy = true;
    assert_string_equal(verdicts(), "iii");
    assert_string_equal(status_for((struct congestion_expect){CONTROL_ECN, 4, -1}), "unknown");
    assert_int_equal(reading.verdicts[CONGESTION_OF_PRIORITY], VERDICT_INCONCLUSIVE);
    /* On InfiniBand, mlx5 lists its counters of RoCE all the same. */
    run_incast(MLX5_VF, RESENDS MLX5_VF, RESENDS MLX5_VF, 0.9);
    congestion.roce = false;
    assert_string_equal(status_for(nothing), "unknown");
    congestion = (struct congestion){.roce = true};
    assert_string_equal(verdicts(), "iii");
}

static enum verdict verdict_on_priority(int priority)
{
    struct congestion_expect expect = nothing;
    expect.priority = priority;
    status_for(expect);
    return reading.verdicts[CONGESTION_OF_PRIORITY];
}

static void a_priority_is_wrong_only_where_counters_or_settings_show_it(void **state)
{
    (void)state;
    run_incast(MARKS MLX5, HANDLES MLX5, HANDLES MLX5, 0.9);
    assert_int_equal(verdict_on_priority(3), VERDICT_PASS);
    assert_int_equal(verdict_on_priority(0), VERDICT_FAIL);
    assert_string_equal(congestion_status(&reading), "wrong_priority");
    congestion.misses_pfc = true;
    assert_string_equal(status_for(nothing), "wrong_priority");
    assert_string_equal(status_for((struct congestion_expect){CONTROL_LOSSY, -1, -1}), "healthy");

    run_incast(MLX5, "tx_prio3_bytes=0 tx_prio0_bytes=1e9 " MLX5, MLX5, 0.9);
    assert_string_equal(status_for(nothing), "wrong_priority");
    assert_non_null(strstr(reading.text[CONGESTION_OF_PRIORITY], "left first on priority 0"));

    /* Notifications, and other traffic of the interface, have priorities of their own. */
    run_incast("rx_prio6_bytes=5e6 " MLX5, MLX5, MLX5, 0.9);
    assert_int_equal(verdict_on_priority(3), VERDICT_PASS);
    run_incast("rx_prio0_bytes=9e9 " MLX5, MLX5, MLX5, 0.9);
    assert_int_equal(verdict_on_priority(3), VERDICT_INCONCLUSIVE);
    assert_true(isnan(reading.priority));
    run_incast(MLX5, MLX5_VF, MLX5, 0.9);
    assert_int_equal(verdict_on_priority(3), VERDICT_INCONCLUSIVE);
}

static enum verdict verdict_on_bystander(double alone, double beside, double disturbed,
                                         double filled)
{
    congestion = (struct congestion){0};
    congestion_add_bystander(&congestion, alone, 0);
    congestion_close_round(&congestion, LINK_BITS_PER_S);
    congestion_add_bystander(&congestion, beside, disturbed);
    add_round("", "", "", filled);
    status_for(nothing);
    return reading.verdicts[CONGESTION_OF_BYSTANDER];
}

static void bystanders_are_held_against_their_own_rate(void **state)
{
    (void)state;
    assert_int_equal(verdict_on_bystander(100, 90, 0, 0.9), VERDICT_PASS);
    assert_int_equal(verdict_on_bystander(100, 25, 0.5, 0.3), VERDICT_FAIL);
    assert_string_equal(congestion_status(&reading), "bystander_slowed");
    assert_true(reading.bystander_ratio == 0.25);
    assert_int_equal(verdict_on_bystander(100, 0, 0, 0.9), VERDICT_FAIL);
    assert_int_equal(verdict_on_bystander(100, 50, 0.5, 0.9), VERDICT_INCONCLUSIVE);
    assert_int_equal(verdict_on_bystander(100, 100, 0, 0.3), VERDICT_INCONCLUSIVE);
    assert_int_equal(verdict_on_bystander(0, 0, 0, 0.9), VERDICT_INCONCLUSIVE);
    assert_true(isnan(reading.alone_bits_per_s) && isnan(reading.bystander_ratio));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_set_of_counters_has_its_reading),
        cmocka_unit_test(the_target_counts_once_a_round),
        cmocka_unit_test(counters_that_are_not_the_incasts_say_nothing),
        cmocka_unit_test(a_priority_is_wrong_only_where_counters_or_settings_show_it),
        cmocka_unit_test(bystanders_are_held_against_their_own_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
