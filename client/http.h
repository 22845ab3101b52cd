/* Calls to one daemon. They are signed, so the token never leaves this machine, and so are their
 * replies. Proxy variables and redirects are ignored. */
#pragma once

#include "base/lookup.h"
#include "base/members.h"
#include "command.h"
#include "local_config.h"
#include "peer/signature.h"
#include "sse.h"
#include "token.h"

#define TESTS_PATH "/v1/tests"
#define SWEEPS_PATH "/v1/sweeps"
#define ACCEPTANCES_PATH "/v1/acceptances"
#define HTTP_PATH_BYTES 4096
#define HTTP_PREFIX_BYTES 256

enum authorities {
    AUTHORITIES_NONE,
    AUTHORITIES_NAMED, /* --cacert; no others are tried */
    AUTHORITIES_SITE,  /* those of [tls] in this host's config */
    AUTHORITIES_FLEET, /* the token's, and fleet-ca.pem */
    AUTHORITIES_SYSTEM,
};

/* Plain data; nothing to release. */
struct http {
    char origin[320 + HTTP_PREFIX_BYTES];
    char address[LOCAL_CONFIG_ADDRESS_BYTES]; /* HOST:PORT */
    char prefix[HTTP_PREFIX_BYTES];           /* a proxy's sub-path, which it takes off; or empty */
    const char *cacert;                       /* may be NULL */
    struct local_config local;
    bool own_daemon; /* the address is from `local` */
    bool scheme_is_fixed;
    struct token token;
    long timeout_ms; /* of each call; may be changed */

    /* What the first call finds out. */
    struct lookup_answer found; /* for a name in `address` */
    bool greeted;
    bool tls;
    enum authorities authorities;
    bool signs; /* false when either side has no token */
    char instance[SIGNATURE_ID_BYTES];
    int64_t clock_offset_ms; /* from this host's monotonic clock to the daemon's */

    /* Why the last call failed. */
    enum status status;
    char code[48];     /* the problem's; empty when there was none */
    char pointer[128]; /* likewise: to the field that it refused */
    char error[768];
    char hint[512];
};

/* `host` is HOST[:PORT], perhaps after http:// or https://, and then perhaps with a path. Plain
 * `localhost` is the daemon that this host's config describes. The two files may be NULL, and must
 * outlive it. Nothing is sent yet. */
bool http_open(struct http *http, const char *host, const char *token_file, const char *cacert);

/* From now on a host is one of these temporary daemons, whatever the config and the environment
 * say. `members` is lent for as long as hosts are opened. False when `token` is none. */
bool http_use_only(const struct members *members, const char *token);

/* Whether that was done, so that nothing outlives this process. */
bool http_is_temporary(void);

void http_set_scheme(struct http *http, bool tls);

/* The daemon to call when none is named: RDMABENCH_HOST, or else this host's. */
const char *http_own_host(void);

/* http_open with the common flags. */
bool http_open_for(struct http *http, const char *host, const struct invocation *invocation);

/* Each gives the reply, a new reference, or NULL. `body` is lent and may be NULL. */
json_t *http_get(struct http *http, const char *path);
json_t *http_post(struct http *http, const char *path, const json_t *body);

/* A reply that is not JSON, which the caller frees; or NULL. */
char *http_get_text(struct http *http, const char *path);

/* Feeds `sse` until the stream ends, falls silent or `tick`, which runs several times a second and
 * after any data, returns false. With a `body` it is a POST. False when it failed. */
bool http_stream(struct http *http, const char *path, const char *body, struct sse *sse,
                 bool (*tick)(void *arg));

/* Prints why the last call failed, and returns the exit status for it. */
int http_report(const struct http *http);

/* Appends `text` to a path, percent-encoded. */
void http_path_add(char path[HTTP_PATH_BYTES], const char *text);

/* Appends a query parameter, unless `value` is NULL. */
void http_path_query(char path[HTTP_PATH_BYTES], const char *name, const char *value);
