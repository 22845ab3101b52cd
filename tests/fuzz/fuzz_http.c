/* A caller's bytes, through the real server: the route, the query, the headers and the body. */
#include <event2/event.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "api/idempotency.h"
#include "http/internal.h"
#include "targets.h"

#define FULL_TOKEN "a-token-for-everything"
#define READ_TOKEN "a-token-only-to-read"

static enum access granted;

static void echo_query(struct exchange *exchange, void *arg)
{
    (void)arg;
    granted = exchange_access(exchange);
    FUZZ_CHECK(*exchange_segment(exchange) && !strchr(exchange_segment(exchange), '/'));
    exchange_reply(exchange, 200, exchange_parameters(exchange));
}

static void echo_body(struct exchange *exchange, void *arg)
{
    (void)arg;
    granted = exchange_access(exchange);
    FUZZ_CHECK(granted == ACCESS_WRITE);
    char id[IDEMPOTENCY_ID_BYTES];
    struct problem problem;
    struct idempotency *keys = idempotency_new("/v1/tests", NULL);
    json_t *body = exchange_json(exchange, &problem);
    if (body &&
        idempotency_find(keys, exchange_header(exchange, "Idempotency-Key"), body, id, &problem))
        exchange_reply(exchange, 200, body);
    else
        exchange_refuse(exchange, &problem);
    json_decref(body);
    idempotency_free(keys);
}

static struct server *start_server(const struct config_flags *flags)
{
    static const struct route routes[] = {
        {"GET", "/v1/tests/*", ACCESS_READ, echo_query, "wait label"},
        {"GET", "/v1/sweeps/*/links", ACCESS_READ, echo_query, "*"},
        {"POST", "/v1/tests", ACCESS_WRITE, echo_body, "wait"},
        {0},
    };
    /* The server wants a listener. Nobody calls this one, whose name the kernel picks. */
    struct sockaddr unnamed = {.sa_family = AF_UNIX};
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    FUZZ_CHECK(listener >= 0 && bind(listener, &unnamed, sizeof unnamed.sa_family) == 0);
    FUZZ_CHECK(listen(listener, 1) == 0);

    char error[CONFIG_ERROR_BYTES];
    const struct config *config = config_parse("[limits]\nbody_bytes = 4k", flags, error);
    FUZZ_CHECK(config);
    struct server *server = server_new(event_base_new(), config, listener, NULL, error);
    FUZZ_CHECK(server);
    config_unref(config);
    server_add_routes(server, routes, 0, NULL, NULL);
    return server;
}

static void run_until_idle(struct server *server)
{
    MHD_UNSIGNED_LONG_LONG timeout_ms = 0;
    do {
        server_wake(server);
        event_base_loop(server->base, EVLOOP_NONBLOCK);
    } while (MHD_get_timeout(server->daemon, &timeout_ms) == MHD_YES && timeout_ms == 0);
}

/* The access that the last handler got, if one ran. */
static enum access call(struct server *server, const char *text, size_t size)
{
    int ends[2];
    struct sockaddr_in from = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    FUZZ_CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    FUZZ_CHECK(write(ends[0], text, size) == (ssize_t)size);
    FUZZ_CHECK(MHD_add_connection(server->daemon, ends[1], (struct sockaddr *)&from, sizeof from));
    granted = ACCESS_NONE;
    run_until_idle(server);

    /* A 503 would be a refusal whose own words could not go into JSON. */
    char status[sizeof "HTTP/1.1 200"] = "";
    if (read(ends[0], status, sizeof status - 1) > 0)
        FUZZ_CHECK(strstr(status, "HTTP/1.") == status && !strstr(status, "503"));
    close(ends[0]);
    run_until_idle(server);
    FUZZ_CHECK(LIST_EMPTY(&server->exchanges));
    return granted;
}

bool fuzz_http(char *text, size_t size)
{
    static struct server *guarded;
    static struct server *tokenless;
    if (!guarded) {
        char paths[2][FUZZ_PATH_BYTES] = {0};
        guarded = start_server(&(struct config_flags){
            .path = "fuzz.conf",
            .token_file = fuzz_file_in_memory(FULL_TOKEN, paths[0]),
            .read_token_file = fuzz_file_in_memory(READ_TOKEN, paths[1]),
        });
        tokenless = start_server(&(struct config_flags){.path = "fuzz.conf"});
    }
    enum access access = call(guarded, text, size);
    const char *token = access == ACCESS_WRITE ? FULL_TOKEN : READ_TOKEN;
    FUZZ_CHECK(access == ACCESS_NONE || memmem(text, size, token, strlen(token)));
    return call(tokenless, text, size) != ACCESS_NONE;
}
