#include "http/tls.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/address.h"
#include "base/log.h"
#include "base/text.h"
#include "http/certificates.h"
#include "http/tls_identity.h"

#define PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

struct tls {
    struct tls_identity *identity;     /* what a connection starts with */
    struct certificates *certificates; /* NULL when the site has its own */
};

struct tls *tls_new(const struct config *config, char error[CONFIG_ERROR_BYTES])
{
    struct tls *tls = calloc(1, sizeof *tls);
    if (!tls)
        text_copy(error, CONFIG_ERROR_BYTES, "out of memory");
    else if (tls_set_config(tls, config, error))
        return tls;
    free(tls);
    return NULL;
}

static bool make_automatic(struct tls *tls, const struct config *config, char *error)
{
    if (!(tls->certificates = certificates_new(config)))
        return config_refuse(config, 0, error, "out of memory");
    struct tls_identity *identity = certificates_get(tls->certificates, "", "", time(NULL), error);
    if (identity)
        tls->identity = tls_identity_ref(identity);
    else
        certificates_free(tls->certificates);
    return identity != NULL;
}

bool tls_set_config(struct tls *tls, const struct config *config, char error[CONFIG_ERROR_BYTES])
{
    struct tls next = {0};
    if (config->tls.automatic ? !make_automatic(&next, config, error)
                              : !(next.identity = tls_identity_load(config, error)))
        return false;
    tls_identity_unref(tls->identity);
    certificates_free(tls->certificates);
    *tls = next;
    return true;
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    tls_identity_unref(tls->identity);
    certificates_free(tls->certificates);
    free(tls);
}

void tls_fill_options(const struct tls *tls, struct MHD_OptionItem options[TLS_OPTION_COUNT])
{
    options[0] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0, tls->identity->certificate};
    options[1] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0, tls->identity->key};
    options[2] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0, PRIORITIES};
    options[3] = (struct MHD_OptionItem){MHD_OPTION_END, 0, NULL};
}

static int show(struct tls_session *session, gnutls_session_t gnutls, struct tls_identity *identity)
{
    struct tls_identity *before = session->identity;
    session->identity = tls_identity_ref(identity);
    int status = gnutls_credentials_set(gnutls, GNUTLS_CRD_CERTIFICATE, identity->credentials);
    tls_identity_unref(before);
    return status;
}

/* Empty when the caller gave none, or something other than a host name. */
static void get_wanted_name(gnutls_session_t gnutls, char name[ADDRESS_HOST_BYTES])
{
    size_t size = ADDRESS_HOST_BYTES;
    unsigned type;
    struct address parsed;
    struct in6_addr ip;
    if (gnutls_server_name_get(gnutls, name, &size, &type, 0) < 0 || type != GNUTLS_NAME_DNS ||
        !address_parse(name, &parsed) || strcmp(parsed.host, name) != 0 ||
        address_ip_from_text(name, &ip))
        *name = '\0';
}

static void get_local_address(gnutls_session_t gnutls, char text[INET6_ADDRSTRLEN])
{
    struct sockaddr_storage local = {0};
    socklen_t size = sizeof local;
    struct in6_addr ip;
    *text = '\0';
    if (getsockname(gnutls_transport_get_int(gnutls), (struct sockaddr *)&local, &size) == 0 &&
        address_ip_from_socket((struct sockaddr *)&local, &ip))
        address_ip_format(&ip, text);
}

static int on_client_hello(gnutls_session_t gnutls)
{
    struct tls_session *session = gnutls_db_get_ptr(gnutls);
    if (!session->tls->certificates)
        return show(session, gnutls, session->tls->identity);
    char name[ADDRESS_HOST_BYTES];
    char address[INET6_ADDRSTRLEN];
    char error[CONFIG_ERROR_BYTES];
    get_wanted_name(gnutls, name);
    get_local_address(gnutls, address);
    struct tls_identity *identity =
        certificates_get(session->tls->certificates, name, address, time(NULL), error);
    if (identity)
        return show(session, gnutls, identity);
    log_debug("%s", error);
    return GNUTLS_E_CERTIFICATE_ERROR;
}

void tls_session_begin(struct tls_session *session, struct tls *tls, struct MHD_Connection *http)
{
    gnutls_session_t gnutls =
        MHD_get_connection_info(http, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
    *session = (struct tls_session){.tls = tls};
    show(session, gnutls, tls->identity);
    /* libmicrohttpd has taken the session's own pointer, and keeps no database of sessions. */
    gnutls_db_set_ptr(gnutls, session);
    gnutls_handshake_set_post_client_hello_function(gnutls, on_client_hello);
}

void tls_session_end(struct tls_session *session)
{
    tls_identity_unref(session->identity);
}
