/* The server's side of TLS: which certificate each connection is shown. One thread at a time. */
#pragma once

#include <microhttpd.h>

#include "base/config.h"

#define TLS_OPTION_COUNT 4

struct tls;
struct tls_identity;

/* One connection's part. It must stay in place from tls_session_begin to tls_session_end. */
struct tls_session {
    struct tls *tls;
    struct tls_identity *identity;
};

/* NULL and `error` when a file is no good. */
struct tls *tls_new(const struct config *config, char error[CONFIG_ERROR_BYTES]);

/* For handshakes from now on. False and `error`, with nothing changed, when a file is no good. */
bool tls_set_config(struct tls *tls, const struct config *config, char error[CONFIG_ERROR_BYTES]);

/* Every session must have ended. Takes NULL. */
void tls_free(struct tls *tls);

/* What libmicrohttpd needs to start with TLS. */
void tls_fill_options(const struct tls *tls, struct MHD_OptionItem options[TLS_OPTION_COUNT]);

void tls_session_begin(struct tls_session *session, struct tls *tls, struct MHD_Connection *http);

/* Takes a zeroed one. */
void tls_session_end(struct tls_session *session);
