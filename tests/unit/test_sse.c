#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "../../client/sse.h"
#include "base/text.h"

#define SEEN_BYTES 128

static void note(const char *name, json_t *data, void *seen)
{
    text_append(seen, SEEN_BYTES, "%s=%d ", name,
                (int)json_integer_value(json_object_get(data, "n")));
}

static void events_arrive_whole_however_the_stream_is_cut(void **state)
{
    (void)state;
    static const char stream[] = "\n: keep-alive\n\nevent: state\ndata: {\"n\": 1}\n\n"
                                 "event:interval\r\nid: 7\r\ndata:{\"n\":\r\ndata: 2}\r\n\r\n"
                                 "event: broken\ndata: {\n\ndata: {\"n\": 3}\n\n"
                                 "event: unfinished\ndata: {\"n\": 4}\n";
    unsigned short seed[3] = {1, 2, 3};
    for (long longest = 1; longest < 300; longest++) {
        char seen[SEEN_BYTES] = "";
        struct sse sse = {.event = note, .arg = seen};
        for (size_t at = 0, count = 0; at < strlen(stream); at += count) {
            count = (size_t)(nrand48(seed) % (longest + 1));
            count = MIN(count, strlen(stream) - at);
            assert_true(sse_feed(&sse, stream + at, count));
        }
        sse_free(&sse);
        assert_string_equal(seen, "state=1 interval=2 message=3 ");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_arrive_whole_however_the_stream_is_cut)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
