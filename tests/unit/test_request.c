/* With --schema this prints what schemas/request.schema.json must hold. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "field_schema.h"
#include "request/request.h"
#include "source_path.h"

#define MAX_ENTRIES 12

static struct request request;
static struct problem problem;

/* An object from its members, written with ' for ". */
static json_t *object_of(const char *members)
{
    char text[1024];
    text_format(text, sizeof text, "{%s}", members);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *object = json_loads(text, JSON_ALLOW_NUL, NULL);
    if (!object)
        fail_msg("no JSON: %s", text);
    return object;
}

static bool parse(const char *members, const struct config *config)
{
    json_t *body = object_of("'peer': 'node2'");
    json_object_update_new(body, object_of(members));
    bool parsed = request_parse(body, config, &request, &problem);
    json_decref(body);
    return parsed;
}

static bool holds(const json_t *whole, json_t *part)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (part, key, value)
        if (!holds(json_object_get(whole, key), value))
            return false;
    return json_object_size(part) > 0 || json_equal(whole, part);
}

static void assert_echo_parses_again(json_t *echo)
{
    struct request again;
    if (!request_parse_echo(echo, NULL, &again, &problem))
        fail_msg("%s in %s", problem.detail, json_dumps(echo, 0));
    json_t *second = request_to_json(&again);
    assert_true(json_equal(echo, second));
    json_decref(second);
}

static void assert_gives(const char *members, const struct config *config, const char *expected)
{
    if (!parse(members, config))
        fail_msg("%s: %s", members, problem.detail);
    json_t *echo = request_to_json(&request);
    json_t *part = object_of(expected);
    if (!holds(echo, part))
        fail_msg("%s gave %s", members, json_dumps(echo, 0));
    assert_echo_parses_again(echo);
    json_decref(part);
    json_decref(echo);
}

static void defaults_follow_the_kind_verb_and_transport(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "'kind': 'bandwidth', 'verb': 'write', 'transport': 'rc', 'direction': 'both',"
             "'size_bytes': 65536, 'duration_s': 2, 'iterations': null, 'warmup_s': 0.2, 'qps': 1,"
             "'timeout_s': 132.2, 'interval_s': null, 'inline': null, 'expect': null"},
        {"'kind': 'latency'", "'verb': 'send', 'direction': 'forward', 'size_bytes': 8"},
        {"'kind': 'ping'", "'transport': 'ud', 'iterations': 32, 'warmup_s': 0, 'timeout_s': 15"},
        {"'kind': 'ping', 'verb': 'read'", "'transport': 'rc'"},
        {"'kind': 'ping', 'connect': 'cm'", "'transport': 'rc'"},
        {"'kind': 'ping', 'size_bytes': 8192", "'transport': 'rc'"},
        {"'transport': 'tcp'", "'verb': 'send'"},
        {"'transport': 'ud'", "'verb': 'send', 'size_bytes': 4096"},
        {"'transport': 'ud', 'mtu': 256, 'size_bytes': 'all'",
         "'size_bytes': [2, 4, 8, 16, 32, 64, 128, 256]"},
        {"'verb': 'cmp_swap', 'size_bytes': 'all'", "'size_bytes': 8"},
        {"'iterations': 5", "'duration_s': null, 'warmup_s': 0.005, 'timeout_s': 3600"},
        {"'threads': 4", "'qps': 4"},
        {"'threads': 2, 'flow_label': [1, 2, 3]", "'qps': 3"},
        {"'rail': 'a', 'completion': 'poll', 'memory': 'cuda:1', 'remote': {'rail': 'b', 'memory': "
         "'host'}",
         "'local': {'rail': 'a', 'memory': 'cuda:1'}, 'remote': {'rail': 'b', 'memory': 'host', "
         "'completion': 'poll'}"},
        {"'local': {'memory': 'cuda:1'}, 'remote': {'memory': 'cuda:2'}", "'memory': 'cuda:1'"},
        {"'memory': 'CUDA:00000000:1B:00.0', 'remote': {'memory': 'rocm:c:1f.7'}",
         "'local': {'memory': 'cuda:0000:1b:00.0'}, 'remote': {'memory': 'rocm:0000:0c:1f.7'}"},
        {"'gpu_registration': 'peermem', 'local': {'memory': 'rocm'}, 'remote': "
         "{'gpu_registration': 'dmabuf'}",
         "'local': {'gpu_registration': 'peermem'}, 'remote': {'gpu_registration': 'dmabuf'}"},
        {"'memory': 'cuda', 'local': {'memory': 'cuda:1'}, 'remote': {'memory': 'cuda:2'}",
         "'memory': 'cuda'"},
        {"'expect': {'min_bits_per_s': '9G', 'reverse': {'min_bits_per_s': 0}}",
         "'expect': {'forward': {'min_bits_per_s': 9000000000}, 'reverse': {'min_bits_per_s': 0}}"},
        {"'direction': 'reverse', 'expect': {'min_bits_per_s': 9, 'reverse': {'min_bits_per_s': "
         "8}}",
         "'expect': {'min_bits_per_s': 9, 'reverse': {'min_bits_per_s': 8}}"},
        {"'direction': 'reverse', 'expect': {'min_link_ratio': '90%'}",
         "'expect': {'forward': null, 'reverse': {'min_link_ratio': 0.9}}"},
        {"'expect': {'max_counter_delta': {'a': 0, 'b': 1}, 'remote': {'max_counter_delta': {'b': "
         "5}}}",
         "'expect': {'local': {'max_counter_delta': {'a': 0, 'b': 1}},"
         "'remote': {'max_counter_delta': {'a': 0, 'b': 5}}}"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_gives(cases[i][0], NULL, cases[i][1]);
    assert_true(parse("'size_bytes': 'all'", NULL) && request.size_defaulted);
    assert_int_equal(request.size_bytes.items[request.size_bytes.count - 1], 8 << 20);
}

static void values_are_read_as_people_write_them(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"'peer': ' node2:80\\n', 'verb': ' Write-IMM '",
         "'peer': 'node2:80', 'verb': 'write_imm'"},
        {"'iterations': 1e6, 'qps': ' 4 ', 'depth': null", "'iterations': 1000000, 'qps': 4"},
        {"'size_bytes': ['64k', 8.0], 'duration_s': '500ms'",
         "'size_bytes': [65536, 8], 'duration_s': 0.5"},
        {"'size_bytes': '64,128,256'", "'size_bytes': [64, 128, 256]"},
        {"'size_bytes': '65, 536', 'flow_label': '100,200,300'",
         "'size_bytes': [65, 536], 'qps': 3"},
        {"'rate_limit_bits_per_s': '100 Gb/s'", "'rate_limit_bits_per_s': 100000000000"},
        {"'verify': 'Yes', 'mr_per_buffer': 0", "'verify': true, 'mr_per_buffer': false"},
        {"'inline': false, 'mtu': '4k', 'pkey': '0x8001'",
         "'inline': 0, 'mtu': 4096, 'pkey': 32769"},
        {"'inline': 'auto', 'rail': 3", "'inline': null, 'rail': '3'"},
        {"'local': {'cpus': '0 - 3, 8'}, 'remote': {'cpus': [1, '4-5']}",
         "'local': {'cpus': '0-3,8'}, 'remote': {'cpus': '1,4-5'}"},
        {"'labels': {'job': 17, 'note': ' a\\nb '}", "'labels': {'job': '17', 'note': ' a\\nb '}"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_gives(cases[i][0], NULL, cases[i][1]);
}

static void assert_refused(const char *const (*cases)[3], size_t count, const char *code,
                           const struct config *config)
{
    for (size_t i = 0; i < count; i++) {
        if (parse(cases[i][0], config))
            fail_msg("%s was taken", cases[i][0]);
        if (problem.status != 400 || strcmp(problem.code, code) != 0 ||
            strcmp(problem.pointer, cases[i][1]) != 0 || !strstr(problem.detail, cases[i][2]))
            fail_msg("%s: %s at %s: %s", cases[i][0], problem.code, problem.pointer,
                     problem.detail);
    }
}

static void a_bad_value_is_named_with_what_is_allowed(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"'size_bytes': '64kB'", "/size_bytes", "64000 or 65536"},
        {"'size_bytes': '65,536'", "/size_bytes", "65536 or a list"},
        {"'size_bytes': '8, 1,024, 4,096'", "/size_bytes", "1024 or a list"},
        {"'size_bytes': '65,536 B'", "/size_bytes", "65536 or a list"},
        {"'size_bytes': '1,024'", "/size_bytes", "1024 or a list"},
        {"'size_bytes': []", "/size_bytes", "1 B to 1 GiB"},
        {"'size_bytes': [8, 0]", "/size_bytes", "1 B to 1 GiB"},
        {"'size_bytes': '8,'", "/size_bytes", "not a number"},
        {"'iterations': 1.5", "/iterations", "whole"},
        {"'depth': -1", "/depth", "1 to 32768"},
        {"'qps': true", "/qps", "1 to"},
        {"'rx_depth': 3", "/rx_depth", "4 to"},
        {"'interval_s': 0.01", "/interval_s", "50 ms"},
        {"'mtu': 1500", "/mtu", "2048 or 4096"},
        {"'memory': 'cuda:x'", "/memory", "not a number"},
        {"'memory': 'rocm:1b:00'", "/memory", "not a PCI address"},
        {"'memory': 'host:0'", "/memory", "cuda or rocm"},
        {"'local': 'mlx5_0'", "/local", "an object"},
        {"'local': {'cpus': '3-1'}", "/local/cpus", "0-3,8"},
        {"'rail': 'a\\u0000b'", "/rail", "NUL"},
        {"'peer': 'fe80::1'", "/peer", "[fe80::1]"},
        {"'labels': {'a=b': 1}", "/labels", "a=b"},
        {"'labels': {'a': []}", "/labels", "must be text"},
        {"'expect': {'forward': {'min_link_ratio': 90}}", "/expect/forward/min_link_ratio",
         "0 to 1"},
        {"'kind': 'speed'", "/kind", "bandwidth, latency or ping"},
    };
    assert_refused(cases, ARRAY_LENGTH(cases), "invalid_field", NULL);
    assert_string_equal(problem.given, "speed");
    assert_string_equal(problem.allowed, "bandwidth, latency or ping");

    static const char *const unknown[][3] = {
        {"'duration': 1", "/duration", "\"duration_s\""},
        {"'device': 'x'", "/device", "inside \"local\""},
        {"'remote': {'prot': null}", "/remote/prot", "\"port\""},
        {"'a/b~': 1", "/a~1b~0", "no such field"},
    };
    assert_refused(unknown, ARRAY_LENGTH(unknown), "unknown_field", NULL);
    static const char *const missing[][3] = {{"'peer': null", "/peer", "required"}};
    assert_refused(missing, 1, "missing_field", NULL);
}

static void what_cannot_work_is_refused_with_the_reason(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"'verb': 'read', 'transport': 'uc'", "/verb", "has no read"},
        {"'verb': 'write', 'transport': 'tcp'", "/verb", "only send"},
        {"'duration_s': 1, 'iterations': 1", "/iterations", "not both"},
        {"'kind': 'ping', 'duration_s': 1", "/duration_s", "iterations"},
        {"'kind': 'ping', 'size_bytes': 'all'", "/size_bytes", "one size"},
        {"'verb': 'fetch_add', 'size_bytes': [8, 16]", "/size_bytes", "8 bytes"},
        {"'srq': true", "/srq", "no receive"},
        {"'srq': true, 'verb': 'send', 'transport': 'uc'", "/srq", "rc and ud"},
        {"'connect': 'cm', 'transport': 'ud'", "/connect", "rc only"},
        {"'transport': 'ud', 'size_bytes': 4097", "/size_bytes", "4096"},
        {"'transport': 'ud', 'size_bytes': 2048, 'mtu': 1024", "/size_bytes", "1024"},
        {"'threads': 2, 'qps': 1", "/threads", "qps"},
        {"'flow_label': [1, 2], 'qps': 1", "/flow_label", "qps"},
        {"'flow_label': [1, 1]", "/flow_label", "twice"},
        {"'batch': 9, 'depth': 8", "/batch", "depth"},
        {"'kind': 'latency', 'rate_limit_bits_per_s': 1e6", "/rate_limit_bits_per_s", "bandwidth"},
        {"'transport': 'tcp', 'remote': {'memory': 'cuda'}", "/transport", "cuda"},
        {"'transport': 'tcp', 'verify': true", "/verify", "tcp"},
        {"'transport': 'tcp', 'posting': 'wr'", "/posting", "tcp"},
        {"'posting': 'direct', 'verb': 'send'", "/posting", "writes or reads"},
        {"'posting': 'direct', 'transport': 'uc'", "/posting", "on rc"},
        {"'posting': 'direct', 'kind': 'latency', 'verb': 'read'", "/posting", "bandwidth"},
        {"'transport': 'tcp', 'mr_per_buffer': true", "/mr_per_buffer", "tcp"},
        {"'transport': 'tcp', 'on_demand_paging': true", "/on_demand_paging", "tcp"},
        {"'memory': 'cuda', 'on_demand_paging': true", "/on_demand_paging", "host memory"},
        {"'burst': 8", "/burst", "rate_limit_bits_per_s"},
        {"'gap_s': 0.001", "/gap_s", "round trips"},
        {"'kind': 'ping', 'gap_s': 1, 'stall_timeout_s': 1", "/gap_s", "stall"},
        {"'kind': 'ping', 'gap_s': 1, 'qps': 2, 'timeout_s': 60", "/timeout_s", "64 s"},
        {"'kind': 'latency', 'keep_samples': true", "/keep_samples", "iterations"},
        {"'kind': 'ping', 'keep_samples': true, 'iterations': 50001, 'direction': 'both'",
         "/keep_samples", "100000"},
        {"'transport': 'tcp', 'flow_label': 1", "/flow_label", "tcp"},
        {"'memory': 'cuda', 'verify': true", "/verify", "cuda"},
        {"'local': {'memory': 'rocm'}, 'verify': true", "/verify", "rocm"},
        {"'gpu_registration': 'dmabuf'", "/gpu_registration", "host memory"},
        {"'memory': 'rocm', 'remote': {'gpu_registration': 'data_direct'}",
         "/remote/gpu_registration", "rocm memory"},
        {"'memory': 'cuda', 'gpu_registration': 'dmabuf', 'local': {'gpu_registration': 'auto'}, "
         "'remote': {'gpu_registration': 'peermem'}",
         "/gpu_registration", "no effect"},
        {"'memory': 'cuda', 'inline': 1", "/inline", "cuda"},
        {"'memory': 'cuda', 'kind': 'latency', 'verb': 'write'", "/verb", "write_imm"},
        {"'memory': 'cuda', 'local': {'memory': 'host'}, 'remote': {'memory': 'host'}", "/memory",
         "local.memory and remote.memory"},
        {"'memory': 'cuda:1', 'local': {'memory': 'cuda:0'}, 'remote': {'memory': 'cuda'}",
         "/memory", "local.memory"},
        {"'completion': 'poll', 'local': {'completion': 'event'}, 'remote': {'completion': "
         "'event'}",
         "/completion", "local.completion and remote.completion"},
        {"'expect': {'min_bits_per_s': 9, 'forward': {'min_bits_per_s': 1}, 'reverse': "
         "{'min_bits_per_s': 2}}",
         "/expect/min_bits_per_s", "expect.forward.min_bits_per_s and expect.reverse."},
        {"'expect': {'max_counter_delta': {'a': 0, 'b': 0}, 'local': {'max_counter_delta': {'b': "
         "1}}, 'remote': {'max_counter_delta': {'b': 2}}}",
         "/expect/max_counter_delta", "on b in expect.local and expect.remote"},
        {"'size_bytes': [1, 2], 'timeout_s': 4", "/timeout_s", "4.4 s"},
    };
    assert_refused(cases, ARRAY_LENGTH(cases), "invalid_combination", NULL);
}

static void a_limit_is_named(void **state)
{
    (void)state;
    struct config config = {
        .limits = {.duration_s = 60, .threads = 2, .qps = 8, .pinned_bytes = 1 << 20}};
    static const char *const cases[][3] = {
        {"'threads': 3", "/threads", "threads under [limits]"},
        {"'qps': 9", "/qps", "limit is 8"},
        {"'size_bytes': [1, 2], 'duration_s': 31", "/duration_s", "needs 62"},
        {"'size_bytes': '2M'", "/size_bytes", "pinned_bytes"},
    };
    assert_refused(cases, ARRAY_LENGTH(cases), "limit_exceeded", &config);
    assert_true(parse("'threads': 2, 'qps': 8, 'duration_s': 60", &config));
    assert_true(parse("'iterations': 1", &config));
}

static void only_a_host_passes_for_a_peer(void **state)
{
    (void)state;
    static const char *const good[] = {"n",     "gpu_1.example.org.", "1a:65535", "192.0.2.1:1",
                                       "[::1]", "[2001:db8::1]:14791"};
    static const char *const bad[] = {"",           "a/b",
                                      "a@b",        "a?b",
                                      "a#b",        "a b",
                                      "a%2f",       "a\\b",
                                      "a..b",       ".a",
                                      "-a",         "a:",
                                      "a:0",        "a:65536",
                                      "a:1:2",      "a:+1",
                                      ":1",         "::1",
                                      "[::1",       "[::1]x",
                                      "[a]",        "[fe80::1%eth0]",
                                      "10.1",       "010.0.0.1",
                                      "0x7f000001", "2130706433",
                                      "http://a",   "n\xc3\xa9"};
    for (size_t i = 0; i < ARRAY_LENGTH(good); i++)
        if (!request_peer_is_valid(good[i]))
            fail_msg("%s was refused", good[i]);
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
        if (request_peer_is_valid(bad[i]))
            fail_msg("%s was taken", bad[i]);
}

/* From "key=value;key=value". Valid until the next call. */
static struct config_entries entries_of(const char *lines)
{
    static char text[512];
    static struct config_entry items[MAX_ENTRIES];
    struct config_entries entries = {items, 0};
    text_copy(text, sizeof text, lines);
    for (char *rest = text; rest; entries.count++) {
        char *value = strsep(&rest, ";");
        char *key = strsep(&value, "=");
        items[entries.count] = (struct config_entry){key, value, (int)entries.count + 1};
    }
    return entries;
}

static void site_defaults_apply_where_they_fit(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"traffic_class=106;size_bytes=4k, 1M;labels.a.b=c", "'labels': {'d': 'e'}",
         "'traffic_class': 106, 'size_bytes': [4096, 1048576], 'labels': {'a.b': 'c', 'd': 'e'}"},
        {"duration_s=5;traffic_class=106", "'iterations': 3",
         "'duration_s': null, 'traffic_class': 106"},
        {"iterations=5;qps=2", "'duration_s': 1, 'threads': 4", "'iterations': null, 'qps': 4"},
        {"size_bytes=1k;duration_s=5;qps=8;mtu=1024", "'kind': 'ping'",
         "'size_bytes': 8, 'qps': 1, 'mtu': 1024"},
        {"srq=on;verb=send;duration_s=5", "'iterations': 3", "'srq': true"},
        {"srq=on;verb=send", "'verb': 'read'", "'srq': false"},
        {"local.completion=poll", "'completion': 'event'", "'local': {'completion': 'event'}"},
        {"completion=poll", "'local': {'completion': 'event'}, 'remote': {'completion': 'event'}",
         "'completion': 'event'"},
        {"expect.min_bits_per_s=9",
         "'expect': {'forward': {'min_bits_per_s': 1}, 'reverse': {'min_bits_per_s': 2}}",
         "'expect': {'min_bits_per_s': null, 'forward': {'min_bits_per_s': 1}}"},
        {"rail=a", "'local': {'device': 'mlx5_3'}", "'rail': null"},
        {"expect.min_bits_per_s=9G;expect.max_p99_ns=5us;expect.max_loss_ratio=0",
         "'kind': 'latency'",
         "'expect': {'forward': {'min_bits_per_s': null, 'max_p99_ns': 5000, 'max_loss_ratio': "
         "null}}"},
        {"expect.forward.min_bits_per_s=9", "'expect': {'min_bits_per_s': 1}",
         "'expect': {'forward': {'min_bits_per_s': 1}}"},
        {"expect.reverse.min_bits_per_s=9", "'direction': 'forward'", "'expect': null"},
        {"load.traffic_class=104", "'kind': 'latency'", "'load': null"},
        {"load.traffic_class=104", "'kind': 'latency', 'traffic_class': 8, 'load': true",
         "'traffic_class': 8, 'load': {'traffic_class': 104}"},
        {"traffic_class=106;load=true", "'kind': 'latency'", "'load': {'traffic_class': 106}"},
        {"load=true;load.qps=2", "'kind': 'latency', 'load': false", "'load': null"},
        {"load=true", "'kind': 'ping'", "'load': null"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_gives(cases[i][1], &(struct config){.defaults = entries_of(cases[i][0])},
                     cases[i][2]);
}

static void a_bad_config_line_is_named(void **state)
{
    (void)state;
    int line = 0;
    struct config_entries entries = entries_of("qps=2;expect.min_bits=1;mtu=9");
    assert_false(request_check_defaults(&entries, &problem, &line));
    assert_int_equal(line, 2);
    assert_non_null(strstr(problem.detail, "min_bits_per_s"));
    entries = entries_of("peer=a");
    assert_false(request_check_defaults(&entries, &problem, &line));

    entries = entries_of("transport=ud;qps=1;verb=read");
    assert_true(request_check_defaults(&entries, &problem, &line));
    assert_false(request_check_module(&entries, NULL, &problem, &line));
    assert_int_equal(line, 3);
    entries.count--;
    assert_true(request_check_module(&entries, NULL, &problem, &line));
}

/* A dotted key, and a value that is often right for it. */
static void pick_setting(unsigned short seed[3], char key[96], char value[32])
{
    static const char *const odd[] = {"",     "all", "8, 64", "-1",  "1e3",
                                      "true", "x",   "0.5",   "a=1", "cuda:1"};
    const struct field *field = NULL;
    key[0] = '\0';
    for (const struct field *table = request_fields + 1; table; table = field->members) {
        size_t count = 1;
        while (table[count].name)
            count++;
        field = &table[(size_t)nrand48(seed) % count];
        text_append(key, 96, "%s%s", *key ? "." : "", field->name);
    }
    size_t roll = (size_t)nrand48(seed);
    if (roll % 5 == 0 || field->type->is_map)
        text_copy(value, 32, odd[roll / 5 % ARRAY_LENGTH(odd)]);
    else if (field->choices)
        text_copy(value, 32, field_choice_name(field, roll / 5 % field->choice_count));
    else
        text_format(value, 32, "%g", roll % 11 ? field->min + (double)(roll / 5 % 2) : field->max);
}

static void any_valid_request_echoes_and_survives_any_defaults(void **state)
{
    (void)state;
    unsigned short seed[3] = {7, 8, 9};
    int valid = 0;
    for (int i = 0; i < 2000; i++) {
        char keys[MAX_ENTRIES][96];
        char values[MAX_ENTRIES][32];
        struct config_entry items[MAX_ENTRIES];
        for (int e = 0; e < MAX_ENTRIES; e++) {
            pick_setting(seed, keys[e], values[e]);
            items[e] = (struct config_entry){keys[e], values[e], e};
        }
        size_t given = (size_t)i % 7;
        json_t *body = request_body_from_entries(&(struct config_entries){items, given});
        json_object_set_new(body, "peer", json_string("node2"));
        struct config config = {.defaults = {items + given, MAX_ENTRIES - given}};
        bool alone = request_parse(body, NULL, &request, &problem);
        assert_true(alone || problem.pointer[0] == '/');
        if (request_parse(body, &config, &request, &problem)) {
            json_t *echo = request_to_json(&request);
            assert_echo_parses_again(echo);
            json_decref(echo);
            valid++;
        } else if (alone) {
            fail_msg("%s in %s", problem.detail, json_dumps(body, 0));
        }
        json_decref(body);
    }
    assert_in_range(valid, 500, 1900);
}

static void the_schema_is_the_table(void **state)
{
    (void)state;
    json_t *file = json_load_file(source_path("schemas/request.schema.json"), 0, NULL);
    json_t *schema = request_schema();
    if (!json_equal(file, schema))
        fail_msg("run: build/tests/unit/test_request --schema > schemas/request.schema.json");
    json_decref(schema);
    json_decref(file);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--schema") == 0) {
        json_t *schema = request_schema();
        json_dumpf(schema, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
        json_decref(schema);
        return puts("") < 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_follow_the_kind_verb_and_transport),
        cmocka_unit_test(values_are_read_as_people_write_them),
        cmocka_unit_test(a_bad_value_is_named_with_what_is_allowed),
        cmocka_unit_test(what_cannot_work_is_refused_with_the_reason),
        cmocka_unit_test(a_limit_is_named),
        cmocka_unit_test(only_a_host_passes_for_a_peer),
        cmocka_unit_test(site_defaults_apply_where_they_fit),
        cmocka_unit_test(a_bad_config_line_is_named),
        cmocka_unit_test(any_valid_request_echoes_and_survives_any_defaults),
        cmocka_unit_test(the_schema_is_the_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
