/* The rules that sweeps and the node check share, on tests that come in any order. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "localize/doubtful_ports.h"
#include "localize/evidence.h"
#include "localize/judge.h"

enum {
    OWN,
    A,
    B,
    C,
    PORTS
};

static struct link ping(uint32_t from, uint32_t to, enum fault_code code, enum fault_side side)
{
    struct test_summary summary;
    summary_from_fault(&summary, &(struct fault){.code = code, .side = side});
    summary.verdict = code == FAULT_NONE ? VERDICT_PASS : VERDICT_FAIL;
    return judge_alone(&summary, (struct pair){{from, to}}, false);
}

static struct link passed(uint32_t from, uint32_t to)
{
    return ping(from, to, FAULT_NONE, FAULT_SIDE_PATH);
}

static struct link blocked(uint32_t from, uint32_t to)
{
    return ping(from, to, FAULT_RDMA_PATH_BLOCKED, FAULT_SIDE_PATH);
}

static void add(struct evidence *evidence, struct link link)
{
    evidence_add_test(evidence, &link);
}

static int set_up(void **state)
{
    static struct evidence evidence;
    *state = &evidence;
    if (!evidence_init(&evidence, PORTS, true, 1))
        return -1;
    evidence_record(&evidence, OWN, WAY_SEND)->suspected = true;
    return 0;
}

static int tear_down(void **state)
{
    evidence_free(*state);
    return 0;
}

static void reference_ports_may_be_found_after_the_failures(void **state)
{
    add(*state, blocked(OWN, A));
    add(*state, blocked(OWN, B));
    add(*state, blocked(OWN, A));
    assert_false(evidence_proves_faulty(*state, OWN, 0));
    add(*state, passed(A, B));
    assert_true(evidence_proves_faulty(*state, OWN, 0));
    assert_false(evidence_proves_faulty(*state, OWN, 1));
    add(*state, blocked(OWN, B));
    assert_true(evidence_proves_faulty(*state, OWN, 1));
}

static void a_pair_that_passes_its_repeat_counts_for_nothing(void **state)
{
    add(*state, passed(A, B));
    add(*state, blocked(OWN, A));
    add(*state, blocked(OWN, B));
    add(*state, passed(OWN, B));
    assert_false(evidence_proves_faulty(*state, OWN, 0));
}

static void a_peer_is_blamed_by_a_third_port_and_not_by_the_one_in_question(void **state)
{
    add(*state, blocked(OWN, A));
    add(*state, passed(OWN, B));
    assert_false(evidence_points_to(*state, A));
    add(*state, blocked(A, B));
    assert_true(evidence_points_to(*state, A));
    assert_false(evidence_points_to(*state, B));
    add(*state, passed(A, C));
    assert_false(evidence_points_to(*state, A));
}

static void only_some_errors_need_no_reference_port(void **state)
{
    add(*state, ping(OWN, A, FAULT_COMPLETION_ERROR, FAULT_SIDE_LOCAL));
    add(*state, ping(OWN, B, FAULT_PORT_DOWN, FAULT_SIDE_REMOTE));
    assert_false(evidence_proves_faulty(*state, OWN, 0));
    assert_true(evidence_points_to(*state, B));
    add(*state, ping(OWN, C, FAULT_DEVICE_LOST, FAULT_SIDE_LOCAL));
    assert_true(evidence_proves_faulty(*state, OWN, 0));
    /* Its repeat got further, so the error was not the whole story. */
    add(*state, blocked(OWN, C));
    assert_false(evidence_proves_faulty(*state, OWN, 1));
}

static void assert_overrun(enum kind kind, uint32_t warnings, enum verdict verdict)
{
    struct test_summary summary;
    summary_from_fault(&summary, &(struct fault){.code = FAULT_TIMEOUT});
    summary.kind = kind;
    summary.warnings = warnings;
    struct link_outcome outcome = {.fault = summary.fault, .side = summary.side};
    struct link of_sweep = {0};
    outcome_read_summary(&outcome, &summary);
    judge_outcome(&(struct judge_rules){0}, &(struct rail_pair){0}, &outcome, &of_sweep);
    struct link of_check = judge_alone(&summary, (struct pair){{OWN, A}}, true);
    assert_int_equal(of_sweep.verdict, verdict);
    assert_int_equal(of_check.verdict, verdict);
    assert_int_equal(of_check.culprits, 3);
}

static void an_overrun_fails_a_ping_only_by_its_own_loss(void **state)
{
    (void)state;
    uint32_t resent = 1U << WARNING_RETRANSMISSIONS;
    assert_overrun(KIND_PING, resent, VERDICT_FAIL);
    assert_overrun(KIND_PING, 0, VERDICT_INCONCLUSIVE);
    assert_overrun(KIND_PING, resent | 1U << WARNING_DAEMON_PAUSED, VERDICT_INCONCLUSIVE);
    assert_overrun(KIND_BANDWIDTH, resent, VERDICT_INCONCLUSIVE);
}

static bool is_no_rail_after(struct rail_reach *reach, struct link link)
{
    doubtful_add_ping(reach, &link);
    return doubtful_is_no_rail(reach, 0);
}

static void one_bad_port_does_not_make_its_rail_no_rail(void **state)
{
    (void)state;
    for (enum port_doubt doubt = DOUBT_NONE; doubt <= DOUBT_BRIDGE; doubt++) {
        struct rail_reach reach = {.doubt = doubt};
        assert_int_equal(is_no_rail_after(&reach, blocked(OWN, A)), doubt == DOUBT_BRIDGE);
        assert_false(is_no_rail_after(&reach, blocked(OWN, B)));
        assert_false(is_no_rail_after(&reach, ping(A, C, FAULT_PORT_DOWN, FAULT_SIDE_REMOTE)));
        assert_int_equal(is_no_rail_after(&reach, blocked(B, A)), doubt != DOUBT_NONE);
        assert_int_equal(doubtful_is_no_rail(&reach, 4), doubt == DOUBT_BRIDGE);
        assert_false(is_no_rail_after(&reach, passed(B, C)));
    }
}

#define WITH_EVIDENCE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

static void a_low_mtu_confirms_no_miss_that_a_busy_host_accounts_for(void **state)
{
    struct evidence *evidence = *state;
    struct link link = {.ends = {A, B},
                        .verdict = VERDICT_FAIL,
                        .reason = REASON_BELOW_MEDIAN,
                        .near_miss = true,
                        .tentative = true,
                        .excused = true,
                        .disturbance = DISTURBANCE_CPU_BUSY};
    evidence_mark_faulty(evidence, B, REASON_LOW_MTU);
    evidence_record(evidence, B, WAY_SEND)->by_inventory = true;
    assert_true(evidence_settle_link(evidence, &link));
    assert_int_equal(link.verdict, VERDICT_INCONCLUSIVE);
    assert_string_equal(link_reason_name(link.reason), "cpu_busy");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_EVIDENCE(reference_ports_may_be_found_after_the_failures),
        WITH_EVIDENCE(a_pair_that_passes_its_repeat_counts_for_nothing),
        WITH_EVIDENCE(a_peer_is_blamed_by_a_third_port_and_not_by_the_one_in_question),
        WITH_EVIDENCE(only_some_errors_need_no_reference_port),
        WITH_EVIDENCE(a_low_mtu_confirms_no_miss_that_a_busy_host_accounts_for),
        cmocka_unit_test(an_overrun_fails_a_ping_only_by_its_own_loss),
        cmocka_unit_test(one_bad_port_does_not_make_its_rail_no_rail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
