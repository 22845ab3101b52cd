#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/hostlist.h"
#include "base/text.h"

typedef bool add_fn(struct hostlist *list, const char *text);

static void assert_names(add_fn *add, const char *text, const char *expected)
{
    struct hostlist list = {0};
    char joined[512] = "";
    assert_true(add(&list, text));
    for (size_t i = 0; i < list.count; i++) {
        text_append(joined, sizeof joined, "%s%s", i ? " " : "", list.names[i]);
        assert_int_equal(hostlist_find(&list, list.names[i]), i);
    }
    assert_string_equal(joined, expected);
    hostlist_free(&list);
}

static void assert_refused(add_fn *add, const char *text, const char *cause)
{
    struct hostlist list = {0};
    assert_false(add(&list, text));
    if (!strstr(list.error, cause))
        fail_msg("%s: %s", text, list.error);
    hostlist_free(&list);
}

static void expands_ranges(void **state)
{
    (void)state;
    assert_names(hostlist_add, "node[08-10,20]", "node08 node09 node10 node20");
    assert_names(hostlist_add, "n[9-10]", "n9 n10");
    assert_names(hostlist_add, "rack[1-2]n[1, 4].ib",
                 "rack1n1.ib rack1n4.ib rack2n1.ib rack2n4.ib");
    assert_names(hostlist_add, " a,b  c,,A\n", "a b c");
    assert_names(hostlist_add, "[::1]:[80-81],[fe80::1%e0]", "[::1]:80 [::1]:81 [fe80::1%e0]");
    assert_names(hostlist_add, "[1-2]a:80", "1a:80 2a:80");
    assert_names(hostlist_add, "", "");
}

static void reads_host_files(void **state)
{
    (void)state;
    assert_names(hostlist_add_file,
                 "\xef\xbb\xbf# rack [one\r\nn1 slots=8 max_slots=8\r\n\r\n\tn[2-3] # new\r\nn1",
                 "n1 n2 n3");
    assert_refused(hostlist_add_file, "a\r\n\r\nb/c\r\n", "(line 3)");
    assert_refused(hostlist_add_file, "slots=8", "character");
}

static void refuses_bad_lists(void **state)
{
    (void)state;
    char long_name[300] = "";
    memset(long_name, 'a', sizeof long_name - 1);
    assert_refused(hostlist_add, long_name, "too long");
    assert_refused(hostlist_add, "n[1-3", "not closed");
    assert_refused(hostlist_add, "[2001:db8::[1-3]", "not closed");
    assert_refused(hostlist_add, "n1-3]", "character");
    assert_refused(hostlist_add, "a@b", "character");
    const char *ranges[] = {"n[]", "n[3-1]", "n[1-]", "n[a]", "n[1,]", "n[[1]]", "n[1234567890]"};
    for (size_t i = 0; i < ARRAY_LENGTH(ranges); i++)
        assert_refused(hostlist_add, ranges[i], "bad range");
}

static void refuses_a_huge_list_before_expanding_it(void **state)
{
    (void)state;
    struct hostlist list = {0};
    assert_false(hostlist_add(&list, "r[1-8000]n[1-999999999]"));
    assert_true(list.too_long);
    assert_int_equal(list.count, 0);
    assert_true(hostlist_add(&list, "n[1-8192],n[1-8192]"));
    assert_int_equal(list.count, HOSTLIST_MAX_HOSTS);
    assert_false(hostlist_add(&list, "another"));
    hostlist_free(&list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expands_ranges),
        cmocka_unit_test(reads_host_files),
        cmocka_unit_test(refuses_bad_lists),
        cmocka_unit_test(refuses_a_huge_list_before_expanding_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
