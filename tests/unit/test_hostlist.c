#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/hostfile.h"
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
    assert_names(hostfile_read,
                 "\xef\xbb\xbf# rack [one\r\nn1 slots=8 max_slots=8\r\n\r\n\tn[2-3] # new\r\nn1",
                 "n1 n2 n3");
    assert_refused(hostfile_read, "a\r\n\r\nb/c\r\n", "(line 3)");
    assert_refused(hostfile_read, "slots=8", "character");
}

static void reads_each_form_of_host_file_as_it_is_meant(void **state)
{
    (void)state;
    static const char *const files[] = {
        "n1 8\nn2 8\n",
        "n1 slots = 8\nn2 slots =8 max_slots= 16\n",
        "n1:8\nn2:1024 ifhn=n2-ib\n",
        "n[1-2]:80\n",
        "n1 8 n2 8\n",
        "n1,n2",
        "n1 8 all.q@n1 UNDEFINED\nn2 8 all.q@n2 UNDEFINED\n",
        "Hostname\r\n\"n1\"\r\n\r\nn2,\r\n,\r\n",
        "Hosts:\n  n1 slots=8\n  n2\n",
        "rack,host,note\nr1,n1,\"new, spare\"\n,n2,\n,,\n",
        "\"Note\";\"Host Name\"\n\"a; b\";\"n1\"\nc; n2 \n",
        "rack\tnode\n\tn1\nr 2\tn2\n",
        "NODELIST   NODES PARTITION STATE\nn[1,2]     2 gpu* idle\n",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
        assert_names(hostfile_read, files[i], "n1 n2");
    assert_names(hostfile_read, "Zeus 8\nHera 8\nGPU1 8\n", "Zeus Hera GPU1");
    assert_names(hostfile_read, "n1:14791\n[::1]:8\n2001:db8::8\nn2:[2000-2001]\n",
                 "n1:14791 [::1] 2001:db8::8 n2:2000 n2:2001");
}

static void names_the_line_of_a_host_file_that_is_ambiguous(void **state)
{
    (void)state;
    static const char *const files[][2] = {
        {"GPU nodes\nn1\nn2\n", "title; write one host a line"},
        {"Rack 4\nn1\nn2\n", "drop the number (line 1)"},
        {"Rack4:\nn1\n", "first host (line 1)"},
        {"Inventory\nhost,rack\nn1,r1\n", "first host (line 2)"},
        {"name,rack\nn1,r1\n", "head the column"},
        {"n1\n192.0.2.2 n2\n", "before the line (line 2)"},
        {"1 n1\n2 n2\n", "is a number"},
        {"rack,host\nr1,n1\nr2,\n", "column of hosts (line 3)"},
        {"rack,host\nr1,to be named\n", "not one host (line 2)"},
        {"Inventory\nn1\nn2\n", "lower case (line 1)"},
        {"Rack 4\nn1 8\nn2 8\n", "lower case (line 1)"},
        {"n1\n\nRack 2\nn2\n", "lower case (line 3)"},
        {"hosts: n1 n2\nn3\n", "first host (line 1)"},
        {"n1:443\n", "a port or a count"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
        assert_refused(hostfile_read, files[i][0], files[i][1]);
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
        cmocka_unit_test(reads_each_form_of_host_file_as_it_is_meant),
        cmocka_unit_test(names_the_line_of_a_host_file_that_is_ambiguous),
        cmocka_unit_test(refuses_bad_lists),
        cmocka_unit_test(refuses_a_huge_list_before_expanding_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
