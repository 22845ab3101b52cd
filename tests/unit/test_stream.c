/* An event stream to a reader that falls behind. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "http/listener.h"
#include "http/server.h"

enum {
    EVENTS = 100000,
    ROOM_BYTES = 300 * 1024,
};

static void left(void *exchange)
{
    exchange_stream_end(exchange);
}

static void flood(struct exchange *exchange, void *arg)
{
    (void)arg;
    struct problem problem;
    assert_true(exchange_hold(exchange, left, exchange, &problem));
    for (int i = 0; i < EVENTS; i++)
        exchange_stream_send(exchange, "interval", json_true(), false);
    exchange_stream_send(exchange, "result", json_false(), true);
    exchange_stream_end(exchange);
}

static int request_flood(int port)
{
    static const char request[] = "GET /flood HTTP/1.0\r\n\r\n";
    struct sockaddr_in to = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&to, sizeof to), 0);
    assert_int_equal(write(fd, request, strlen(request)), strlen(request));
    return fd;
}

static void the_backlog_is_bounded_and_the_result_still_comes(void **state)
{
    (void)state;
    static const struct route routes[] = {{"GET", "/flood", ACCESS_READ, flood, NULL}, {0}};
    static char text[ROOM_BYTES];
    char error[CONFIG_ERROR_BYTES];
    const struct config *config =
        config_parse("listen = 127.0.0.1:0", &(struct config_flags){0}, error);
    struct listener listener;
    assert_true(listener_open(&listener, config, error));
    struct event_base *base = event_base_new();
    struct server *server = server_new(base, config, listener.fd, NULL, error);
    server_add_routes(server, routes, 0, NULL, NULL);

    int fd = request_flood(listener.port);
    size_t size = 0;
    for (ssize_t got = -1; got != 0; size += got > 0 ? (size_t)got : 0) {
        event_base_loop(base, EVLOOP_NONBLOCK);
        got = recv(fd, text + size, sizeof text - 1 - size, MSG_DONTWAIT);
    }

    long received = 0;
    for (const char *line = text; (line = memchr(line, '\n', text + size - line)); line++)
        received += strncmp(line, "\nevent: interval\n", strlen("\nevent: interval\n")) == 0;
    static const char notice[] = "event: dropped\ndata: {\"events\":";
    char *rest = strstr(text, notice);
    assert_non_null(rest);
    assert_int_equal(received + strtol(rest + strlen(notice), &rest, 10), EVENTS);
    assert_string_equal(rest, "}\n\nevent: result\ndata: false\n\n");

    close(fd);
    server_free(server);
    event_base_free(base);
    config_unref(config);
}

int main(void)
{
    alarm(60);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_backlog_is_bounded_and_the_result_still_comes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
