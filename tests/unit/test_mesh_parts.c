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
            probe_stream_add(stream, (struct probe_place){first, PROBE_BURST, (uint8_t)index},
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
    probe_stream_add(&stream, (struct probe_place){100, 200, 40}, 11, 5);
    assert_total(&stream, (struct loss_count){0, 0, 0});
    arrive(&stream, 100, 0x3ff, 11, 5);
    assert_total(&stream, (struct loss_count){10, 0, 0});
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
        cmocka_unit_test(windows_forget),
        cmocka_unit_test(endpoints_of_other_subnets_or_families_share_no_network),
        cmocka_unit_test(silence_counts_only_while_one_end_sent_and_the_other_listened),
        cmocka_unit_test(ports_pair_by_name_and_else_by_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
