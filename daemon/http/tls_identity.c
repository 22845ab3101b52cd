#include "http/tls_identity.h"

#include <stdlib.h>
#include <string.h>

#include "base/textfile.h"

static gnutls_datum_t datum(char *text)
{
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

static void free_texts(char *certificate, char *key)
{
    if (key)
        explicit_bzero(key, strlen(key));
    free(key);
    free(certificate);
}

struct tls_identity *tls_identity_new(char *certificate, char *key, int *status)
{
    struct tls_identity *identity = calloc(1, sizeof *identity);
    *status = GNUTLS_E_MEMORY_ERROR;
    if (!identity || gnutls_certificate_allocate_credentials(&identity->credentials) < 0) {
        free_texts(certificate, key);
        free(identity);
        return NULL;
    }
    identity->references = 1;
    identity->certificate = certificate;
    identity->key = key;
    gnutls_datum_t pair[] = {datum(certificate), datum(key)};
    *status = gnutls_certificate_set_x509_key_mem(identity->credentials, &pair[0], &pair[1],
                                                  GNUTLS_X509_FMT_PEM);
    if (*status >= 0)
        return identity;
    tls_identity_unref(identity);
    return NULL;
}

static char *read_pem(const struct config *config, const char *key, const char *path, char *error)
{
    char why[256];
    char *text = textfile_read(path, why, sizeof why);
    if (!text)
        config_refuse(config, config_line(config, key), error, "%s %s: %s", key, path, why);
    return text;
}

static struct tls_identity *load_pair(const struct config *config, char *error)
{
    const struct config_tls *tls = &config->tls;
    char *certificate = read_pem(config, "certificate", tls->certificate_file, error);
    char *key = certificate ? read_pem(config, "key", tls->key_file, error) : NULL;
    if (!key) {
        free(certificate);
        return NULL;
    }
    int status;
    struct tls_identity *identity = tls_identity_new(certificate, key, &status);
    if (!identity)
        config_refuse(config, config_line(config, "certificate"), error,
                      "%s and %s are not a PEM certificate and its key: %s", tls->certificate_file,
                      tls->key_file, gnutls_strerror(status));
    return identity;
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
    struct tls_identity *identity = load_pair(config, error);
    if (!identity || !config->tls.ca_file || load_authorities(identity, config, error))
        return identity;
    tls_identity_unref(identity);
    return NULL;
}

struct tls_identity *tls_identity_ref(struct tls_identity *identity)
{
    identity->references++;
    return identity;
}

void tls_identity_unref(struct tls_identity *identity)
{
    if (!identity || --identity->references > 0)
        return;
    gnutls_certificate_free_credentials(identity->credentials);
    free_texts(identity->certificate, identity->key);
    free(identity);
}
