#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "monitor/mesh_message.h"

static void arrive(struct probe_stream *stream, uint32_t first, unsigned bits, int64_t now_ns,
                   int64_t excused_until_ns)
{
    for (int index = PROBE_BURST - 1; index >= 0; index--)
        if (bits >> index & 1)
            probe_stream_add(stream,
                             (struct probe_place){first, PROBE_BURST, (uint8_t)index,
                                                  (uint16_t)((first + 16) / PROBE_BURST)},
                             now_ns, excused_until_ns);
}

static void assert_total(const struct probe_stream *stream, struct loss_count expected)
{
    assert_memory_equal(&stream->total, &expected, sizeof expected);
}

static void a_stream_tells_scattered_loss_from_whole_bursts(void **state)
{
    (void)state;
    struct probe_stream stream = {0};
    uint32_t first = UINT32_MAX - 15;
    arrive(&stream, first, 0x3ff, 1, 0);
    arrive(&stream, first, 0x3ff, 1, 0);
    arrive(&stream, first + 10, 0x3f6, 2, 0);
    assert_total(&stream, (struct loss_count){10, 0, 0});
    arrive(&stream, first + 40, 0x155, 3, 0);
    assert_total(&stream, (struct loss_count){40, 22, 2});
    arrive(&stream, first + 20, 0x3ff, 4, 0);
    arrive(&stream, first + 50, 0x3ff, 5, 0);
    assert_total(&stream, (struct loss_count){50, 27, 2});
}

static void a_pause_or_a_restart_is_no_loss(void **state)
{
    (void)state;
    struct probe_stream stream = {0};
    arrive(&stream, 0, 0x001, 1, 0);
    arrive(&stream, 500, 0x3ff, 9, 5);
    probe_stream_restart(&stream);
    arrive(&stream, 90, 0x3ff, 10, 5);
    probe_stream_add(&stream, (struct probe_place){100, 200, 40, 0}, 11, 5);
    assert_total(&stream, (struct loss_count){0, 0, 0});
    arrive(&stream, 100, 0x3ff, 11, 5);
    assert_total(&stream, (struct loss_count){10, 0, 0});
}

/* Bursts take three flows in turn. The first is dead, and the second loses one probe of each. */
static void the_sender_learns_what_each_flow_lost(void **state)
{
    (void)state;
    static const unsigned arrivals[] = {0, 0x3fe, 0x3ff};
    struct probe_stream stream = {0};
    struct sent_bursts sent = {.next = UINT16_MAX - 7};
    struct flow_tally tallies[PROBE_MOST_FLOWS] = {0};
    for (uint32_t burst = 1; burst <= 31; burst++) {
        struct probe_place place = {burst * PROBE_BURST, PROBE_BURST, 0, sent.next};
        sent_bursts_add(&sent, burst % 3, PROBE_BURST);
        for (; place.index < PROBE_BURST; place.index++)
            if (arrivals[burst % 3] >> place.index & 1)
                probe_stream_add(&stream, place, burst, 0);
        for (int repeats = burst % 5 == 1 ? 2 : 0; repeats > 0;
             repeats--) /* most echoes are lost */
            sent_bursts_settle(&sent, stream.echo, tallies);
    }
    assert_int_equal(tallies[0].bursts, 10);
    assert_int_equal(tallies[0].lost_bursts, 10);
    assert_int_equal(tallies[1].probes, 100);
    assert_int_equal(tallies[1].lost, 10);
    assert_int_equal(tallies[2].probes, 100);
    assert_int_equal(tallies[2].lost + tallies[2].lost_bursts + tallies[1].lost_bursts, 0);
}

static void a_dead_flow_keeps_the_route_that_it_had(void **state)
{
    (void)state;
    struct trace whole = {3, .hops = {{.s6_addr = {1}}, {.s6_addr = {2}}, {.s6_addr = {3}}}};
    struct trace cut = {3, .hops = {whole.hops[0]}};
    struct flow_route route = {0};
    assert_true(flow_route_is_due(&route, false, 10));
    assert_false(flow_route_take(&route, &whole, false, 10));
    assert_false(flow_route_is_due(&route, false, 9000));
    assert_true(flow_route_is_due(&route, true, 11));
    assert_false(flow_route_take(&route, &cut, true, 11));
    assert_false(flow_route_is_due(&route, true, 12));
    assert_memory_equal(route.hops, whole.hops, sizeof whole.hops);
    assert_int_equal(route.answered, 1);
    cut.hops[1].s6_addr[0] = 9;
    assert_true(flow_route_take(&route, &cut, true, 80));
    assert_memory_equal(route.hops, cut.hops, sizeof cut.hops);
}

/* Links 1 and 2 lead to switch 9. A vague finding may be either. */
static void findings_of_one_fault_are_merged_and_those_of_two_are_not(void **state)
{
    (void)state;
    const struct fault_marks one = {{1}, {9}, .rank = 5};
    const struct fault_marks other = {{2}, {9}, .rank = 5};
    const struct fault_marks vague = {{2, 1}, {9}, .ambiguous = true, .rank = 1};
    const struct fault_marks whole = {{9}, .rank = 8};
    struct fault_sighting sightings[] = {
        {&vague, 100000, .until_ms = 200000},   {&one, 101000, .until_ms = 200000},
        {&other, 102000, .until_ms = 200000},   {&one, 103000, .until_ms = 210000},
        {&one, 500000, .until_ms = INT64_MAX},  {&other, 501000, .until_ms = INT64_MAX},
        {&whole, 502000, .until_ms = INT64_MAX}};
    size_t faults[503] = {0};
    assert_true(fault_sightings_group(sightings, ARRAY_LENGTH(sightings)));
    for (size_t i = 0; i < ARRAY_LENGTH(sightings); i++)
        faults[sightings[i].since_ms / 1000] = sightings[i].fault;
    assert_int_equal(sightings[6].fault - sightings[0].fault, 2);
    assert_int_equal(faults[101], faults[103]);
    assert_int_not_equal(faults[101], faults[102]);
    assert_int_not_equal(faults[101], faults[500]);
    assert_int_equal(faults[500], faults[501]);
}

static void windows_forget(void **state)
{
    (void)state;
    struct loss_window window = {0};
    loss_window_add(&window, 1000, (struct loss_count){100, 1, 1});
    loss_window_add(&window, 1029, (struct loss_count){100, 2, 0});
    assert_int_equal(window.totals[SPAN_SHORT].lost, 3);
    loss_window_add(&window, 1030, (struct loss_count){0});
    assert_int_equal(window.totals[SPAN_SHORT].lost, 2);
    assert_int_equal(window.totals[SPAN_LONG].lost, 3);
    loss_window_add(&window, 1600, (struct loss_count){0});
    assert_int_equal(window.totals[SPAN_SHORT].probes, 0);
    assert_int_equal(window.totals[SPAN_LONG].probes, 100);
}

static bool is_blocked(struct link_account own, struct link_account peer, int64_t call_s,
                       bool guessed)
{
    struct mesh_link link = {.guessed = guessed};
    mesh_link_compare(&link, &own, &peer, (100 - call_s) * NS_PER_S, 100 * NS_PER_S);
    return link.blocked_ns[WAY_RECEIVE][PROBE_SMALL] || link.blocked_ns[WAY_SEND][PROBE_SMALL];
}

static void silence_counts_only_while_one_end_sent_and_the_other_listened(void **state)
{
    (void)state;
    int64_t span_ns = 3 * NS_PER_S;
    struct link_account deaf = {{-1, -1}, span_ns, {span_ns, span_ns}};
    struct link_account frozen = {{-1, -1}, 0, {0, 0}};
    assert_true(is_blocked(deaf, deaf, 0, false));
    assert_false(is_blocked(deaf, frozen, 0, false));
    assert_false(is_blocked(frozen, deaf, 0, false));
    assert_false(is_blocked(deaf, deaf, 2, false));
    assert_false(is_blocked(deaf, deaf, 0, true));
}

static void ports_pair_by_name_and_else_by_order(void **state)
{
    (void)state;
    struct port_note ours[] = {{.rail = "a"},
                               {.rail = "1", .rail_index = 1, .by_index = true},
                               {.rail = "c", .rail_index = 2}};
    struct port_note theirs[] = {
        {.rail = "c"}, {.rail = "b", .rail_index = 1}, {.rail = "d", .rail_index = 2}};
    struct mesh_message a = {.ports = ours, .port_count = 3};
    struct mesh_message b = {.ports = theirs, .port_count = 3};
    assert_null(mesh_find_counterpart(&a, &ours[0], &b));
    assert_ptr_equal(mesh_find_counterpart(&a, &ours[1], &b), &theirs[1]);
    assert_ptr_equal(mesh_find_counterpart(&a, &ours[2], &b), &theirs[0]);
    assert_true(mesh_pair_is_guessed(&a, &ours[1], &b, &theirs[1]));
    assert_false(mesh_pair_is_guessed(&a, &ours[2], &b, &theirs[0]));
    assert_false(mesh_pair_is_guessed(&a, &ours[1], &a, &ours[1]));
    struct port_note moved[] = {ours[0], ours[1], ours[2]};
    moved[1].pci[0] = '1';
    assert_true(mesh_pair_is_guessed(
        &a, &ours[1], &(struct mesh_message){.ports = moved, .port_count = 3}, &moved[1]));
    theirs[1].fabric = FABRIC_ROCE;
    assert_null(mesh_find_counterpart(&a, &ours[1], &b));
}

static void endpoints_of_other_subnets_or_families_share_no_network(void **state)
{
    (void)state;
    struct ping_address a = {.gid = {0xfe, 0x80, [15] = 1}, .key = 1, .pkey = 0xffff};
    struct ping_address b = {.gid = {0xfe, 0x80, [15] = 2}, .key = 2, .pkey = 0xffff};
    assert_true(ping_share_network(&a, &b));
    b.gid[0] = 0x20;
    assert_false(ping_share_network(&a, &b));
    a.fabric = b.fabric = FABRIC_ROCE;
    assert_false(ping_share_network(&a, &b));
    a.gid[0] = 0x21;
    assert_true(ping_share_network(&a, &b));
    struct ping_address v4 = {
        .gid = {[10] = 0xff, 0xff, 192, 0, 2, 1}, .key = 3, .fabric = FABRIC_ROCE, .pkey = 0xffff};
    assert_false(ping_share_network(&a, &v4));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_tells_scattered_loss_from_whole_bursts),
        cmocka_unit_test(a_pause_or_a_restart_is_no_loss),
        cmocka_unit_test(the_sender_learns_what_each_flow_lost),
        cmocka_unit_test(a_dead_flow_keeps_the_route_that_it_had),
        cmocka_unit_test(findings_of_one_fault_are_merged_and_those_of_two_are_not),
        cmocka_unit_test(windows_forget),
        cmocka_unit_test(endpoints_of_other_subnets_or_families_share_no_network),
        cmocka_unit_test(silence_counts_only_while_one_end_sent_and_the_other_listened),
        cmocka_unit_test(ports_pair_by_name_and_else_by_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
