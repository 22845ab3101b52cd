/* A call to another daemon. Faults quote no unsigned reply, since the API's caller chooses the
 * address and could read other servers that way. */
#include <errno.h>
#include <event2/buffer.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/address.h"
#include "base/mailbox.h"
#include "base/text.h"
#include "base/textfile.h"
#include "peer/destination.h"
#include "peer/internal.h"
#include "peer/resolver.h"
#include "peer/transfers.h"
#include "peer/trust.h"

#define SAME_TLS_HINT                                                                              \
    "Give both hosts the same [tls] section in their config, and restart the daemon whose config " \
    "changed."

enum {
    MAX_ATTEMPTS = 4,
    CALLS_PER_TURN = 16,
    STATUS_TLS_REQUIRED = 426,
    URL_BYTES = PEER_AUTHORITY_BYTES + SIGNATURE_METHOD_BYTES + 32,
};

struct peer_call {
    LIST_ENTRY(peer_call) link;
    TAILQ_ENTRY(peer_call) turn;
    json_t *waiting_body; /* while it waits for its turn */
    struct peers *peers;
    const struct config *config;
    peer_reply_fn *done;
    void *arg;
    struct timer deadline;
    int64_t timeout_ns;
    struct fault fault;

    char authority[PEER_AUTHORITY_BYTES]; /* HOST:PORT */
    struct address address;               /* the same */
    char pinned[PEER_AUTHORITY_BYTES];    /* IP:PORT, for a member that the above names */
    char *body;
    struct resolver_wait lookup;
    struct destination destination;

    struct transfers *transfers;
    CURL *handle;
    int attempts;
    struct signed_call signed_call;
    struct curl_slist *headers;
    char reply_header[SIGNATURE_HEADER_BYTES];
    struct evbuffer *reply;
    char error[CURL_ERROR_SIZE];
};

static const struct {
    enum fault_code code;
    const char *what;
} refusals[OUTCOME_COUNT] = {
    [OUTCOME_OK] = {FAULT_PEER_UNAUTHORIZED,
                    "sent a reply that is not signed with this host's token"},
    [OUTCOME_STALE] = {FAULT_PEER_UNAUTHORIZED,
                       "keeps refusing calls as stale, as if several daemons shared that address"},
    [OUTCOME_REPLAYED] = {FAULT_PEER_UNAUTHORIZED, "keeps refusing calls as replayed"},
    [OUTCOME_ALTERED] = {FAULT_PEER_UNAUTHORIZED, "says that the call was altered on its way"},
    [OUTCOME_UNAUTHORIZED] = {FAULT_PEER_UNAUTHORIZED, "has no token in common with this host"},
    [OUTCOME_NOT_ALLOWED] = {FAULT_PEER_UNAUTHORIZED,
                             "does not have this host's address in its allow_peers"},
    [OUTCOME_VERSION] = {FAULT_PEER_INCOMPATIBLE, "speaks another version of the peer protocol"},
    [OUTCOME_MALFORMED] = {FAULT_PEER_INCOMPATIBLE, "cannot read the call"},
    [OUTCOME_UNKNOWN_METHOD] = {FAULT_PEER_INCOMPATIBLE,
                                "does not know this kind of call, so its version differs"},
    [OUTCOME_TOO_LARGE] = {FAULT_LIMIT_EXCEEDED, "limits a call and its reply to 16 MiB"},
    [OUTCOME_OVERLOADED] = {FAULT_LIMIT_EXCEEDED, "has no memory for the call"},
    [OUTCOME_MISDIRECTED] = {FAULT_PEER_UNREACHABLE,
                             "is listed at an address that another host of the fleet has now"},
};

void peer_call_cancel(struct peer_call *call)
{
    LIST_REMOVE(call, link);
    if (call->waiting_body)
        TAILQ_REMOVE(&call->peers->waiting, call, turn);
    json_decref(call->waiting_body);
    resolver_cancel(&call->lookup);
    if (call->handle)
        transfers_stop(call->transfers, call->handle);
    curl_easy_cleanup(call->handle);
    transfers_unref(call->transfers);
    destination_release(&call->destination);
    curl_slist_free_all(call->headers);
    timer_stop(&call->deadline);
    if (call->reply)
        evbuffer_free(call->reply);
    config_unref(call->config);
    free(call->body);
    free(call);
}

/* Takes `reply`; without one, the call's fault says why. */
static void finish(struct peer_call *call, json_t *reply)
{
    struct fault fault = call->fault;
    peer_reply_fn *done = call->done;
    void *arg = call->arg;
    peer_call_cancel(call);
    done(reply, reply ? NULL : &fault, arg);
    json_decref(reply);
}

bool peer_call_blame_lookup(const struct peer_call *call, int64_t waited_ns, struct fault *fault)
{
    if (!call->lookup.waiting)
        return false;
    fault_set(fault, FAULT_PEER_UNREACHABLE, "The name in %s was not resolved within %.3g s.",
              call->authority, clock_seconds(waited_ns));
    fault_hint(fault, "This host's name servers are slow or out of reach. Time `getent hosts NAME` "
                      "on it, or give the peer's address.");
    return true;
}

static void on_deadline(void *arg)
{
    struct peer_call *call = arg;
    if (!peer_call_blame_lookup(call, call->timeout_ns, &call->fault))
        fault_set(&call->fault, FAULT_PEER_UNREACHABLE, "%s did not answer within %.3g s.",
                  call->authority, clock_seconds(call->timeout_ns));
    finish(call, NULL);
}

static bool no_memory(struct peer_call *call)
{
    return fault_set(&call->fault, FAULT_LIMIT_EXCEEDED, "There is no memory for a call to %s.",
                     call->authority);
}

static bool not_allowed(struct peer_call *call)
{
    fault_set(&call->fault, FAULT_PEER_UNAUTHORIZED, "%s is not in allow_peers on %s.",
              call->authority, call->config->host_name);
    return fault_hint(&call->fault, "Add the peer's name or network to allow_peers under [access], "
                                    "and reload the daemon.");
}

/* libcurl's callbacks. */

static size_t take_header(char *line, size_t one, size_t size, void *arg)
{
    (void)one;
    struct peer_call *call = arg;
    static const char name[] = SIGNATURE_REPLY_HEADER ":";
    size_t skip = sizeof name - 1;
    if (size > skip && strncasecmp(line, name, skip) == 0)
        text_format(call->reply_header, sizeof call->reply_header, "%.*s", (int)(size - skip),
                    line + skip);
    return size;
}

static size_t take_body(char *bytes, size_t one, size_t size, void *arg)
{
    (void)one;
    struct peer_call *call = arg;
    if (!*call->reply_header || evbuffer_get_length(call->reply) + size > PEERS_MAX_BODY_BYTES)
        return 0;
    return evbuffer_add(call->reply, bytes, size) == 0 ? size : 0;
}

/* Sending. */

static bool set_headers(struct peer_call *call)
{
    char value[SIGNATURE_HEADER_BYTES];
    char line[SIGNATURE_HEADER_BYTES + sizeof SIGNATURE_CALL_HEADER + 2];
    signature_write_call(&call->signed_call, &call->config->tokens, value);
    text_format(line, sizeof line, SIGNATURE_CALL_HEADER ": %s", value);
    curl_slist_free_all(call->headers);
    call->headers = curl_slist_append(NULL, line);
    return call->headers && curl_slist_append(call->headers, "Expect:") &&
           curl_slist_append(call->headers, "Content-Type: application/json") &&
           curl_easy_setopt(call->handle, CURLOPT_HTTPHEADER, call->headers) == CURLE_OK;
}

/* A first call has no body: it is refused as stale, and the refusal says how to sign the next. */
static bool attempt(struct peer_call *call)
{
    struct known_peer *peer = known_peer_get(call->peers, call->authority);
    if (!peer)
        return no_memory(call);
    bool known = *peer->instance != '\0';
    size_t length = known ? strlen(call->body) : 0;
    struct signed_call *next = &call->signed_call;
    text_copy(next->instance, sizeof next->instance,
              known ? peer->instance : SIGNATURE_NO_INSTANCE);
    text_copy(next->link, sizeof next->link, peer->id);
    next->clock_ms = peers_clock_ms(call->peers) + peer->clock_offset_ms;
    next->sequence = ++peer->sequence;
    next->length = (int64_t)length;
    signature_digest(call->body, length, next->digest);

    call->attempts++;
    *call->reply_header = '\0';
    evbuffer_drain(call->reply, evbuffer_get_length(call->reply));
    curl_easy_setopt(call->handle, CURLOPT_POSTFIELDSIZE, (long)length);
    return (set_headers(call) && transfers_start(call->transfers, call->handle)) || no_memory(call);
}

static bool set_url(struct peer_call *call)
{
    char path[sizeof PEERS_PATH + SIGNATURE_METHOD_BYTES];
    char url[URL_BYTES];
    text_format(path, sizeof path, PEERS_PATH "%s", call->signed_call.method);
    /* Every host can issue any name, so a name proves nothing; it would only fail behind NAT. */
    if (call->config->tls.automatic)
        return trust_any_name(call->handle, call->authority, path);
    text_format(url, sizeof url, "%s://%s%s", config_has_tls(call->config) ? "https" : "http",
                call->authority, path);
    return curl_easy_setopt(call->handle, CURLOPT_URL, url) == CURLE_OK;
}

static bool set_options(struct peer_call *call)
{
    CURL *handle = call->handle;
    const struct config_tls *tls = &call->config->tls;
    curl_easy_setopt(handle, CURLOPT_PRIVATE, call);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, call->error);
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, call->body);
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, call);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, call);
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    if (!trust_only(handle, tls->ca_copy[0] ? tls->ca_copy : NULL))
        return no_memory(call);
    return (set_url(call) && curl_easy_setopt(handle, CURLOPT_PROXY, "") == CURLE_OK) ||
           no_memory(call);
}

static bool is_listed(const struct peer_call *call)
{
    const struct allowlist *list = &call->config->allow_peers;
    return allowlist_is_empty(list) || allowlist_has_peer(list, call->authority) ||
           (*call->pinned && allowlist_has_peer(list, call->pinned));
}

/* A name that is not listed may still stand for an address that is. */
static bool send_to(struct peer_call *call, const struct lookup_answer *found)
{
    if (found->count == 0 && call->config->fleet.kubernetes_service) {
        fault_set(&call->fault, FAULT_PEER_UNREACHABLE,
                  "%s is not in the fleet as %s sees it now, and its name cannot be resolved.",
                  call->address.host, call->config->host_name);
        return fault_hint(&call->fault, "Check the spelling, and that the node has a pod.");
    }
    if (found->count == 0) {
        fault_set(&call->fault, FAULT_PEER_UNREACHABLE, "The name in %s cannot be resolved.",
                  call->authority);
        return fault_hint(&call->fault,
                          "Check the spelling, and `getent hosts NAME` on this host.");
    }
    struct lookup_answer allowed = {0};
    bool listed = is_listed(call);
    for (size_t i = 0; i < found->count; i++)
        if (listed || allowlist_has_address(&call->config->allow_peers, &found->addresses[i]))
            allowed.addresses[allowed.count++] = found->addresses[i];
    if (allowed.count == 0)
        return not_allowed(call);
    if (!destination_apply(&call->destination, call->handle, &call->address, &allowed))
        return no_memory(call);
    return attempt(call);
}

static void on_lookup(struct resolver_wait *wait, const struct lookup_answer *found)
{
    struct peer_call *call = CONTAINER_OF(wait, struct peer_call, lookup);
    if (!send_to(call, found))
        finish(call, NULL);
}

static bool send_to_name(struct peer_call *call)
{
    if (!is_listed(call) && call->config->allow_peers.network_count == 0)
        return not_allowed(call);
    struct resolver *resolver = call->peers->resolver;
    int64_t now_ns = clock_now_ns();
    const struct lookup_answer *found = resolver_recall(resolver, call->address.host, now_ns);
    if (found)
        return send_to(call, found);
    call->lookup.done = on_lookup;
    return resolver_ask(resolver, call->address.host, now_ns, &call->lookup) ||
           fault_set(&call->fault, FAULT_LIMIT_EXCEEDED,
                     "No look-up of the name in %s can start: %s.", call->authority,
                     strerror(errno));
}

static char *write_body(const struct peer_call *call, const json_t *body)
{
    if (!*call->pinned || !config_discovers_fleet(call->config))
        return json_dumps(body, JSON_COMPACT | JSON_ENCODE_ANY);
    json_t *addressed = json_copy((json_t *)body);
    json_object_set_new(addressed, PEER_CALLEE, json_string(call->address.host));
    char *text = json_dumps(addressed, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(addressed);
    return text;
}

static bool send_body(struct peer_call *call, const json_t *body)
{
    struct peers *peers = call->peers;
    if (!peers->transfers)
        peers->transfers = transfers_new(peers->base, peer_call_transfer_done);
    call->config = config_ref(peers->config);
    call->body = write_body(call, body);
    call->transfers = peers->transfers ? transfers_ref(peers->transfers) : NULL;
    call->handle = curl_easy_init();
    call->reply = evbuffer_new();
    if (!call->body || !call->transfers || !call->handle || !call->reply)
        return no_memory(call);
    if (strlen(call->body) > PEERS_MAX_BODY_BYTES)
        return fault_set(&call->fault, FAULT_LIMIT_EXCEEDED,
                         "The call to %s has %zu bytes; the limit is 16 MiB.", call->authority,
                         strlen(call->body));
    if (!set_options(call))
        return false;
    if (*call->pinned && !destination_pin(&call->destination, call->handle, call->pinned))
        return no_memory(call);
    if (!*call->pinned && !address_ip_from_text(call->address.host, &(struct in6_addr){0}))
        return send_to_name(call);
    /* libcurl would remember even an address, and walks through all of them after each call. */
    curl_easy_setopt(call->handle, CURLOPT_DNS_CACHE_TIMEOUT, 0L);
    return is_listed(call) ? attempt(call) : not_allowed(call);
}

/* A call that cannot begin reports its fault from the timer. */
static void begin(struct peer_call *call, const json_t *body)
{
    bool sent = call->fault.code == FAULT_NONE && send_body(call, body);
    timer_start(&call->deadline, sent ? call->timeout_ns : 0);
}

/* A member at an IP address keeps its name, for faults, allow_peers and certificates. False when
 * `peer` is no address. */
static bool set_address(struct peer_call *call, const char *peer)
{
    const struct peers *peers = call->peers;
    const struct members *members = peers->members;
    struct address given;
    struct address listed;
    struct in6_addr ip;
    if (!address_parse(peer, &given))
        return false;
    int member = members->addresses ? hostlist_find(&members->names, peer) : -1;
    if (member >= 0)
        given.port = ADDRESS_NO_PORT;
    else if (members->addresses)
        member = hostlist_find(&members->names, given.host);
    if (member >= 0 && members_failure(members, (size_t)member)) {
        fault_set(&call->fault, FAULT_PEER_UNREACHABLE, "The daemon of %s did not start: %s",
                  given.host, members_failure(members, (size_t)member));
        fault_hint(&call->fault,
                   "Check that srun or SSH can run rdmabenchd there, at the path that "
                   "it has beside the client.");
    }
    call->address = given;
    if (member >= 0 && address_parse(members_address(members, (size_t)member), &listed)) {
        call->address.port = listed.port = given.port == ADDRESS_NO_PORT ? listed.port : given.port;
        if (address_ip_from_text(listed.host, &ip) && !address_ip_from_text(given.host, &ip))
            peer_authority(peers, &listed, call->pinned);
        else
            call->address = listed;
    }
    peer_authority(peers, &call->address, call->authority);
    return address_parse(call->authority, &call->address);
}

static struct peer_call *call_new(struct peers *peers, const char *address, const char *method,
                                  int64_t timeout_ns, peer_reply_fn *done, void *arg)
{
    struct peer_call *call = malloc(sizeof *call);
    if (!call)
        return NULL;
    *call = (struct peer_call){.peers = peers, .done = done, .arg = arg, .timeout_ns = timeout_ns};
    timer_init(&call->deadline, peers->base, on_deadline, call);
    LIST_INSERT_HEAD(&peers->calls, call, link);
    text_copy(call->signed_call.method, sizeof call->signed_call.method, method);
    if (!set_address(call, address))
        fault_set(&call->fault, FAULT_PEER_UNREACHABLE,
                  "\"%s\" is not a host name or an address, with an optional port.", address);
    return call;
}

struct peer_call *peers_call(struct peers *peers, const char *address, const char *method,
                             const json_t *body, int64_t timeout_ns, peer_reply_fn *done, void *arg)
{
    struct peer_call *call = call_new(peers, address, method, timeout_ns, done, arg);
    if (call)
        begin(call, body);
    return call;
}

struct peer_call *peers_call_in_turn(struct peers *peers, const char *address, const char *method,
                                     json_t *body, int64_t timeout_ns, peer_reply_fn *done,
                                     void *arg)
{
    struct peer_call *call = body ? call_new(peers, address, method, timeout_ns, done, arg) : NULL;
    if (!call)
        return NULL;
    call->waiting_body = json_incref(body);
    if (TAILQ_EMPTY(&peers->waiting))
        timer_start(&peers->turn, 0);
    TAILQ_INSERT_TAIL(&peers->waiting, call, turn);
    return call;
}

void peer_calls_take_turn(void *arg)
{
    struct peers *peers = arg;
    struct peer_call *call;
    for (int i = 0; i < CALLS_PER_TURN && (call = TAILQ_FIRST(&peers->waiting)); i++) {
        TAILQ_REMOVE(&peers->waiting, call, turn);
        begin(call, call->waiting_body);
        json_decref(call->waiting_body);
        call->waiting_body = NULL;
    }
    if (!TAILQ_EMPTY(&peers->waiting))
        timer_start(&peers->turn, 0);
}

/* Receiving. */

static void explain_distrust(struct peer_call *call, const char *cause)
{
    struct fault *fault = &call->fault;
    if (trust_failed_on_dates(call->handle)) {
        fault_set(fault, FAULT_PEER_UNAUTHORIZED,
                  "The TLS certificate of %s has expired or is not yet valid, by the clock of %s.",
                  call->authority, call->config->host_name);
        fault_hint(fault,
                   "Compare `date` on both hosts. If the certificate is your own, renew it.");
    } else if (call->config->tls.automatic) {
        fault_set(fault, FAULT_PEER_UNAUTHORIZED,
                  "%s has no token in common with this host, or has a TLS certificate from another "
                  "authority.",
                  call->authority);
        fault_hint(fault, "Give both hosts the same token file and the same [tls] section, and "
                          "reload their daemons.");
    } else {
        fault_set(fault, FAULT_PEER_UNAUTHORIZED, "The TLS certificate of %s is not trusted: %s.",
                  call->authority, cause);
        fault_hint(fault, "Set ca under [tls] to the authority that signed it, and name the peer "
                          "as its certificate does.");
    }
}

static void explain_failed_transfer(struct peer_call *call, CURLcode result)
{
    struct fault *fault = &call->fault;
    long error = 0;
    curl_easy_getinfo(call->handle, CURLINFO_OS_ERRNO, &error);
    const char *cause = *call->error ? call->error : curl_easy_strerror(result);
    if (trust_was_refused(result)) {
        explain_distrust(call, cause);
    } else if (result == CURLE_SSL_CONNECT_ERROR) {
        fault_set(fault, FAULT_PEER_INCOMPATIBLE,
                  "TLS is on for %s, but probably off for %s. The handshake failed: %s.",
                  call->config->host_name, call->authority, cause);
        fault_hint(fault, SAME_TLS_HINT);
    } else if (result == CURLE_UNSUPPORTED_PROTOCOL || result == CURLE_WEIRD_SERVER_REPLY) {
        fault_set(fault, FAULT_PEER_INCOMPATIBLE,
                  "%s does not answer in HTTP: it is another program, or it expects TLS.",
                  call->authority);
    } else if (result == CURLE_COULDNT_CONNECT) {
        fault_set(fault, FAULT_PEER_UNREACHABLE, "Cannot connect to %s: %s.", call->authority,
                  error ? strerror((int)error) : cause);
    } else {
        fault_set(fault, FAULT_PEER_UNREACHABLE, "The connection to %s broke: %s.", call->authority,
                  cause);
        fault_hint(fault, "Look at that daemon's log. Check too that TLS is on for both daemons or "
                          "for neither.");
    }
}

static void take_reply(struct peer_call *call)
{
    size_t size = evbuffer_get_length(call->reply);
    const char *body = (const char *)evbuffer_pullup(call->reply, -1);
    char digest[SIGNATURE_HEX_BYTES];
    signature_digest(body, body ? size : 0, digest);
    struct signed_reply reply;
    bool authentic = signature_read_reply(textfile_trim(call->reply_header), &call->signed_call,
                                          digest, &call->config->tokens, &reply);
    if (authentic)
        known_peer_learn(call->peers, call->authority, reply.instance, reply.clock_ms);

    /* libcurl itself repeats a call whose connection broke, and that looks like a replay. */
    bool again = reply.outcome == OUTCOME_STALE || reply.outcome == OUTCOME_REPLAYED;
    if (authentic && again && call->attempts < MAX_ATTEMPTS && attempt(call))
        return;

    json_t *json = NULL;
    enum signature_outcome outcome = again && !authentic ? OUTCOME_OK : reply.outcome;
    if (reply.version > 0 && reply.version != SIGNATURE_VERSION)
        fault_set(&call->fault, FAULT_PEER_INCOMPATIBLE,
                  "%s speaks version %lld of the peer protocol, and this daemon version %d.",
                  call->authority, (long long)reply.version, SIGNATURE_VERSION);
    else if (!authentic || outcome != OUTCOME_OK)
        fault_set(&call->fault, refusals[outcome].code, "%s %s.", call->authority,
                  refusals[outcome].what);
    else if (!(json = json_loadb(body, size, JSON_DECODE_ANY, NULL)))
        fault_set(&call->fault, FAULT_PEER_INCOMPATIBLE, "The reply of %s is not JSON.",
                  call->authority);
    finish(call, json);
}

void peer_call_transfer_done(void *owner, CURLcode result)
{
    struct peer_call *call = owner;
    long status = 0;
    curl_easy_getinfo(call->handle, CURLINFO_RESPONSE_CODE, &status);
    if (result == CURLE_OK && *call->reply_header) {
        take_reply(call);
        return;
    }
    if (status == STATUS_TLS_REQUIRED && !config_has_tls(call->config)) {
        fault_set(&call->fault, FAULT_PEER_INCOMPATIBLE, "%s speaks only TLS, which is off on %s.",
                  call->authority, call->config->host_name);
        fault_hint(&call->fault, SAME_TLS_HINT);
        finish(call, NULL);
        return;
    }
    if (result != CURLE_OK && result != CURLE_WRITE_ERROR)
        explain_failed_transfer(call, result);
    else if (status == 0) /* libcurl before 7.66 takes anything for HTTP/0.9 */
        explain_failed_transfer(call, CURLE_UNSUPPORTED_PROTOCOL);
    else if (*call->reply_header)
        fault_set(&call->fault, FAULT_LIMIT_EXCEEDED, "The reply of %s is over 16 MiB.",
                  call->authority);
    else
        fault_set(&call->fault, FAULT_PEER_INCOMPATIBLE,
                  "%s answered with HTTP status %ld, but not as rdmabenchd does.", call->authority,
                  status);
    finish(call, NULL);
}
