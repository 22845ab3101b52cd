/* The values that a config file gives. tests/api/test_config.py has its error messages. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "base/config.h"
#include "base/text.h"

static const char untidy[] = "\xef\xbb\xbf; a comment\r\n"
                             "host_name = 'rack #1; left'   # quoted\r\n"
                             "  state_dir: state\r\n"
                             "exclude_ports = mlx5_0\r\n"
                             "exclude_ports = mlx5_1 ; storage\r\n"
                             "[ Limits ]  # of this host\r\n"
                             "\tTESTS\t=\t\"1e3\" \r\n"
                             "   pinned_bytes=2 GiB\r\n"
                             "[module   bare]\r"
                             "[module big]\n"
                             "size_bytes = 1M\n"
                             "[access]\n"
                             "allow_peers = n[1,3],10.1.0.0/17 fd00::/8, [::1], 192.0.2.[1-2]";

static const struct config *parse(const char *text)
{
    char error[CONFIG_ERROR_BYTES];
    const struct config *config =
        config_parse(text, &(struct config_flags){.path = "/etc/x/y.conf"}, error);
    if (!config)
        fail_msg("%s", error);
    return config;
}

static void an_untidy_file_reads_like_a_clean_one(void **state)
{
    (void)state;
    const struct config *config = parse(untidy);
    assert_string_equal(config->host_name, "rack #1; left");
    assert_string_equal(config->state_dir, "/etc/x/state");
    assert_string_equal(config->exclude_ports, "mlx5_0, mlx5_1");
    assert_int_equal(config->limits.tests, 1000);
    assert_int_equal(config->limits.pinned_bytes, INT64_C(2) << 30);
    assert_int_equal(config->limits.duration_s, 30 * 86400);
    assert_int_equal(config_find_module(config, "bare")->entries.count, 0);
    assert_string_equal(config_find_module(config, "big")->entries.items[0].value, "1M");
    assert_int_equal(config_find_module(config, "big")->entries.items[0].line, 11);
    config_unref(config);
}

static void the_allow_list_has_what_it_names_and_no_more(void **state)
{
    (void)state;
    static const char *const listed[] = {"n1",        "N3:15000", "10.1.127.255",     "192.0.2.2:1",
                                         "[fd12::1]", "::1",      "[::ffff:10.1.0.1]"};
    static const char *const unlisted[] = {"n2",        "n1.example", "10.1.128.0",
                                           "192.0.2.3", "[fe00::1]",  ""};
    const struct config *config = parse(untidy);
    for (size_t i = 0; i < ARRAY_LENGTH(listed); i++)
        assert_true(allowlist_has_peer(&config->allow_peers, listed[i]));
    for (size_t i = 0; i < ARRAY_LENGTH(unlisted); i++)
        assert_false(allowlist_has_peer(&config->allow_peers, unlisted[i]));
    config_unref(config);
}

static void a_line_may_be_long(void **state)
{
    (void)state;
    static char text[65536] = "[fleet]\nhosts =";
    for (int i = 0; i < 4096; i++)
        text_append(text, sizeof text, " node%d,", i);
    const struct config *config = parse(text);
    assert_int_equal(config->hosts.count, 4096);
    assert_string_equal(config->hosts.names[4095], "node4095");
    config_unref(config);
}

static void a_damaged_file_loads_or_names_a_line(void **state)
{
    (void)state;
    static const char noise[] = "[]=:;#\"' \t\r\n,/-0\xff";
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        char text[sizeof untidy];
        char error[CONFIG_ERROR_BYTES];
        memcpy(text, untidy, sizeof text);
        for (int i = 0; i <= round % 4; i++)
            text[rand_r(&seed) % (sizeof text - 1)] = noise[rand_r(&seed) % sizeof noise];
        const struct config *config = config_parse(text, &(struct config_flags){0}, error);
        if (!config && strncmp(error, "config: line ", strlen("config: line ")) != 0)
            fail_msg("%s", error);
        config_unref(config);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_untidy_file_reads_like_a_clean_one),
        cmocka_unit_test(the_allow_list_has_what_it_names_and_no_more),
        cmocka_unit_test(a_line_may_be_long),
        cmocka_unit_test(a_damaged_file_loads_or_names_a_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
