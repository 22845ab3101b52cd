#include "api/tls.h"

#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/textfile.h"

#define PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

struct tls_identity {
    int references;
    char *certificate;
    char *key;
    gnutls_certificate_credentials_t credentials;
};

static char *read_pem(const struct config *config, const char *key, const char *path, char *error)
{
    char why[256];
    char *text = textfile_read(path, why, sizeof why);
    if (!text)
        config_refuse(config, config_line(config, key), error, "%s %s: %s", key, path, why);
    return text;
}

static gnutls_datum_t datum(char *text)
{
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

static bool load_pair(struct tls_identity *identity, const struct config *config, char *error)
{
    const struct config_tls *tls = &config->tls;
    identity->certificate = read_pem(config, "certificate", tls->certificate_file, error);
    identity->key = identity->certificate ? read_pem(config, "key", tls->key_file, error) : NULL;
    if (!identity->key)
        return false;
    gnutls_datum_t certificate = datum(identity->certificate);
    gnutls_datum_t key = datum(identity->key);
    int status = gnutls_certificate_set_x509_key_mem(identity->credentials, &certificate, &key,
                                                     GNUTLS_X509_FMT_PEM);
    return status >= 0 ||
           config_refuse(config, config_line(config, "certificate"), error,
                         "%s and %s are not a PEM certificate and its key: %s",
                         tls->certificate_file, tls->key_file, gnutls_strerror(status));
}

static bool load_authorities(struct tls_identity *identity, const struct config *config,
                             char *error)
{
    char *text = read_pem(config, "ca", config->tls.ca_copy, error);
    if (!text)
        return false;
    gnutls_datum_t pem = datum(text);
    int count =
        gnutls_certificate_set_x509_trust_mem(identity->credentials, &pem, GNUTLS_X509_FMT_PEM);
    free(text);
    return count > 0 || config_refuse(config, config_line(config, "ca"), error,
                                      "ca %s holds no PEM certificate", config->tls.ca_file);
}

struct tls_identity *tls_identity_load(const struct config *config, char error[CONFIG_ERROR_BYTES])
{
    struct tls_identity *identity = calloc(1, sizeof *identity);
    if (!identity || gnutls_certificate_allocate_credentials(&identity->credentials) < 0) {
        text_copy(error, CONFIG_ERROR_BYTES, "out of memory");
        free(identity);
        return NULL;
    }
    identity->references = 1;
    if (load_pair(identity, config, error) &&
        (!config->tls.ca_file || load_authorities(identity, config, error)))
        return identity;
    tls_identity_unref(identity);
    return NULL;
}

void tls_identity_unref(struct tls_identity *identity)
{
    if (!identity || --identity->references > 0)
        return;
    gnutls_certificate_free_credentials(identity->credentials);
    if (identity->key)
        explicit_bzero(identity->key, strlen(identity->key));
    free(identity->key);
    free(identity->certificate);
    free(identity);
}

void tls_fill_options(const struct tls_identity *identity,
                      struct MHD_OptionItem options[TLS_OPTION_COUNT])
{
    options[0] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0, identity->certificate};
    options[1] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0, identity->key};
    options[2] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0, PRIORITIES};
    options[3] = (struct MHD_OptionItem){MHD_OPTION_END, 0, NULL};
}

struct tls_identity *tls_identity_present(struct tls_identity *identity,
                                          struct MHD_Connection *http)
{
    gnutls_session_t session =
        MHD_get_connection_info(http, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, identity->credentials);
    identity->references++;
    return identity;
}
