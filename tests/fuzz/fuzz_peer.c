/* What peers and the client send. */
#include <string.h>

#include "base/text.h"
#include "path/path.h"
#include "path/peer_routes.h"
#include "peer/signature.h"
#include "targets.h"
#include "test/protocol.h"
#include "test/traffic_reports.h"

static const struct tokens *tokens(void)
{
    static struct tokens made;
    char error[256];
    FUZZ_CHECK(made.count || tokens_parse(&made, "fuzz", error, sizeof error));
    return &made;
}

static bool same_call(const struct signed_call *a, const struct signed_call *b)
{
    return strcmp(a->instance, b->instance) == 0 && strcmp(a->link, b->link) == 0 &&
           strcmp(a->digest, b->digest) == 0 && a->clock_ms == b->clock_ms &&
           a->sequence == b->sequence && a->length == b->length;
}

/* The seeds are this call's header and its reply's. Whatever else passes is a forgery. */
bool fuzz_signature(char *text, size_t size)
{
    (void)size;
    struct signed_call genuine = {.method = "prepare",
                                  .instance = "0123456789abcdef0123456789abcdef",
                                  .clock_ms = 1500,
                                  .link = "fedcba9876543210fedcba9876543210",
                                  .sequence = 7,
                                  .length = 2};
    signature_digest("{}", 2, genuine.digest);

    struct signed_call call;
    struct signature_key key;
    bool is_call = signature_read_call(text, genuine.method, tokens(), &call, &key) == OUTCOME_OK;
    FUZZ_CHECK(!is_call || same_call(&call, &genuine));

    struct signed_reply reply;
    bool is_reply = signature_read_reply(text, &genuine, genuine.digest, tokens(), &reply);
    FUZZ_CHECK(reply.outcome < OUTCOME_COUNT);
    FUZZ_CHECK(!is_reply || (reply.outcome == OUTCOME_OK && reply.clock_ms == genuine.clock_ms &&
                             strcmp(reply.instance, genuine.instance) == 0));
    return is_call || is_reply;
}

/* The same for the client: its request's header, the reply's, and an event's signature. */
bool fuzz_signed_request(char *text, size_t size)
{
    (void)size;
    struct signed_call genuine = {.instance = "0123456789abcdef0123456789abcdef",
                                  .clock_ms = 1500,
                                  .link = "fedcba9876543210fedcba9876543210",
                                  .sequence = 1,
                                  .length = 2};
    char target[SIGNATURE_HEX_BYTES];
    signature_digest("/v1/tests", strlen("/v1/tests"), target);
    signature_digest("{}", 2, genuine.digest);
    signature_name_request(&genuine, true, "POST", target);

    struct signed_call call;
    struct signature_key key;
    FUZZ_CHECK(signature_read_call(text, genuine.method, tokens(), &call, &key) != OUTCOME_OK);
    signature_name_request(&call, true, "POST", target);
    bool is_request = signature_read_request(text, tokens(), &call, &key) == OUTCOME_OK;
    FUZZ_CHECK(!is_request || same_call(&call, &genuine));

    char content[SIGNATURE_CONTENT_BYTES];
    struct signed_reply reply;
    signature_describe_content(202, "{}", 2, content);
    bool is_reply = signature_read_reply(text, &genuine, content, tokens(), &reply);
    FUZZ_CHECK(!is_reply || (reply.outcome == OUTCOME_OK && reply.clock_ms == genuine.clock_ms));

    struct signed_event event = {2, "state", "{}", 2};
    FUZZ_CHECK(!signature_read_event(text, &event, &genuine, tokens()));
    event.number = 1;
    return is_request || is_reply || signature_read_event(text, &event, &genuine, tokens());
}

static bool check_endpoint(const json_t *json)
{
    struct path_end endpoint;
    if (!path_end_read(json, &endpoint))
        return false;
    json_t *written = path_end_write(&endpoint);
    FUZZ_CHECK(path_end_read(written, &endpoint));
    fuzz_check_same(written, path_end_write(&endpoint));
    return true;
}

bool fuzz_endpoint(char *text, size_t size)
{
    json_t *json = json_loadb(text, size, 0, NULL);
    bool taken = check_endpoint(json);
    json_decref(json);
    return taken;
}

static bool route_everything(const struct subnet *from, const char *netdev,
                             struct peer_route *routes, size_t count)
{
    FUZZ_CHECK(strlen(netdev) < IF_NAMESIZE && count <= PEER_ROUTES_MAX_ADDRESSES);
    for (size_t i = 0; i < count; i++)
        routes[i].routed = subnet_is_ipv4(from);
    return true;
}

/* The input is [LOCAL PORTS, REMOTE PORTS, REQUEST, LOCAL ROUTES, REMOTE ROUTES, QUESTION]. The
 * peer must be able to read each path. */
bool fuzz_port_list(char *text, size_t size)
{
    json_t *json = json_loadb(text, size, 0, NULL);
    struct port_list lists[2];
    struct peer_routes routes[4] = {0};
    bool valid = port_list_from_json(json_array_get(json, 0), &lists[0]);
    valid &= port_list_from_json(json_array_get(json, 1), &lists[1]);
    for (size_t i = 0; i < 3; i++)
        codec_read(peer_routes_members, json_array_get(json, 3 + i), &routes[i]);
    FUZZ_CHECK(peer_routes_answer(&routes[2], route_everything, &routes[3]));
    FUZZ_CHECK(routes[3].source_count <= PEER_ROUTES_MAX_ADDRESSES);
    struct problem problem;
    struct request request;
    struct path paths[PATH_MAX_CANDIDATES];
    size_t count = 0;
    if (valid && request_parse(json_array_get(json, 2), NULL, &request, &problem)) {
        struct fault fault = {0};
        count = path_rank((const struct port_list *[]){&lists[0], &lists[1]},
                          (const struct peer_routes *[]){&routes[0], &routes[1]}, &request, paths,
                          &fault);
        FUZZ_CHECK(count <= PATH_MAX_CANDIDATES && (count == 0) == (fault.code != FAULT_NONE));
        if (count == 0)
            fuzz_refused(fault.detail);
    }
    for (size_t i = 0; i < 2 * count; i++) {
        json_t *end = path_end_write(&paths[i / 2].ends[i % 2]);
        FUZZ_CHECK(check_endpoint(end));
        json_decref(end);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(routes); i++)
        codec_clear(peer_routes_members, &routes[i]);
    port_list_clear(&lists[0]);
    port_list_clear(&lists[1]);
    json_decref(json);
    return count > 0;
}

static void check_traffic(const struct traffic_news *news)
{
    struct traffic_reports reports = {.lock = PTHREAD_MUTEX_INITIALIZER};
    traffic_reports_read(&reports, news);
    struct traffic_report theirs = traffic_reports_theirs(&reports);
    FUZZ_CHECK(theirs.known_ns >= 0 && theirs.known_ns <= clock_now_ns());
    for (int way = 0; way < 2; way++)
        FUZZ_CHECK(theirs.most[way] >= 0 && theirs.least[way] >= 0);
}

/* These two give NULL for what is refused. */
static json_t *reread_call(const json_t *json)
{
    struct side_call call;
    struct fault fault = {0};
    bool read = test_protocol_read_call(json, NULL, &call, &fault);
    FUZZ_CHECK(read == (fault.code == FAULT_NONE));
    check_traffic(&call.traffic);
    json_t *written = read ? test_protocol_write_call(&call) : NULL;
    test_protocol_clear_call(&call);
    return written;
}

static json_t *reread_reply(const json_t *json)
{
    struct side_reply reply;
    json_t *written =
        test_protocol_read_reply(json, &reply) ? test_protocol_write_reply(&reply) : NULL;
    test_protocol_clear_reply(&reply);
    return written;
}

bool fuzz_wire(char *text, size_t size)
{
    static json_t *(*const rereaders[])(const json_t *) = {reread_call, reread_reply};
    json_t *json = json_loadb(text, size, 0, NULL);
    bool taken = false;
    for (size_t i = 0; json && i < ARRAY_LENGTH(rereaders); i++) {
        json_t *written = rereaders[i](json);
        taken |= written != NULL;
        if (written)
            fuzz_check_same(written, rereaders[i](written));
    }
    json_decref(json);
    return taken;
}
