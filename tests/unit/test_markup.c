#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistr.h>

#include <cmocka.h>

#include "accept/report_markup.h"

static char *escaped(const char *text)
{
    struct markup out;
    size_t size;
    assert_true(markup_open(&out));
    MARKUP(&out, "%s", text);
    return markup_close(&out, &size);
}

static void expect_escaped(const char *text, const char *wanted)
{
    char *made = escaped(text);
    assert_string_equal(made, wanted);
    free(made);
}

static void only_the_format_is_markup(void **state)
{
    (void)state;
    struct markup out;
    size_t size;
    assert_true(markup_open(&out));
    MARKUP(&out, "<a b=\"%s\">%zu%% %.2f</a>", "\"><%s>&'", (size_t)7, 0.126);
    char *text = markup_close(&out, &size);
    assert_string_equal(text, "<a b=\"&#34;&#62;&#60;%s&#62;&#38;&#39;\">7% 0.13</a>");
    assert_int_equal(size, strlen(text));
    free(text);
}

static void what_would_not_show_is_spelled_out(void **state)
{
    (void)state;
    expect_escaped("nœud-机架-🙂", "nœud-机架-🙂");
    expect_escaped("a\x1b[0m\n\x7f", "a\\u001b[0m\\u000a\\u007f");
    expect_escaped("\xc2\x85\xe2\x80\x8f\xef\xbf\xbf", "\\u0085\\u200f\\uffff");
}

static void a_broken_character_swallows_no_markup(void **state)
{
    (void)state;
    expect_escaped("\xff<", "\xef\xbf\xbd&#60;");
    expect_escaped("\xe2\x80\"", "\xef\xbf\xbd&#34;");
    expect_escaped("end\xf0\x9f", "end\xef\xbf\xbd");
}

static void any_bytes_become_valid_text(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        char text[9] = "";
        for (size_t i = 0; i + 1 < sizeof text; i++)
            text[i] = (char)(1 + rand_r(&seed) % 255);
        char *made = escaped(text);
        assert_null(u8_check((const uint8_t *)made, strlen(made)));
        assert_null(strpbrk(made, "<>\"'"));
        for (const char *at = made; *at; at++)
            assert_true((unsigned char)*at >= ' ' && (*at != '&' || at[1] == '#'));
        free(made);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_format_is_markup),
        cmocka_unit_test(what_would_not_show_is_spelled_out),
        cmocka_unit_test(a_broken_character_swallows_no_markup),
        cmocka_unit_test(any_bytes_become_valid_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
