#include "http/certificates.h"

#include <stdlib.h>
#include <string.h>

#include "base/address.h"
#include "base/authority.h"
#include "base/text.h"
#include "http/tls_identity.h"

/* Renewal is rare, since a browser's user must accept each new certificate. */
#define RENEW_S (AUTHORITY_VALID_S / 12)
#define RENEW_LINKED_S (AUTHORITY_LINK_VALID_S / 24)

enum {
    KEPT = 32,
    MAX_NAMES = 64,
};

struct issued {
    char name[ADDRESS_HOST_BYTES];
    char address[INET6_ADDRSTRLEN];
    time_t at;
    uint64_t last_use;
    struct tls_identity *identity; /* NULL in a free place */
};

struct certificates {
    const struct config *config;
    uint64_t uses;
    struct issued kept[KEPT];
};

struct certificates *certificates_new(const struct config *config)
{
    struct certificates *certificates = calloc(1, sizeof *certificates);
    if (certificates)
        certificates->config = config_ref(config);
    return certificates;
}

void certificates_free(struct certificates *certificates)
{
    if (!certificates)
        return;
    for (size_t i = 0; i < KEPT; i++)
        tls_identity_unref(certificates->kept[i].identity);
    config_unref(certificates->config);
    free(certificates);
}

/* Loopback is for tunnels. A caller does not say which address it called, so one that is translated
 * on the way can only come from server_names. */
static struct tls_identity *issue(const struct config *config, const char *name,
                                  const char *address, time_t now, char *error)
{
    const char *names[MAX_NAMES + 1] = {"localhost", "127.0.0.1", "::1"};
    size_t count = 3;
    if (*name)
        names[count++] = name;
    if (*address)
        names[count++] = address;
    struct in6_addr ip;
    for (size_t i = 0; i < config->server_names.count && count < MAX_NAMES; i++)
        if (address_ip_from_text(config->server_names.names[i], &ip))
            names[count++] = config->server_names.names[i];

    char *chain;
    char *key;
    int status = authority_issue(&config->tokens, names, now, &chain, &key);
    struct tls_identity *identity = NULL;
    if (status >= 0) {
        identity = tls_identity_new(chain, key, &status);
    } else {
        free(chain);
        free(key);
    }
    if (!identity)
        text_format(error, CONFIG_ERROR_BYTES, "cannot issue a TLS certificate: %s",
                    gnutls_strerror(status));
    return identity;
}

static bool is_for(const struct issued *issued, const char *name, const char *address)
{
    return issued->identity && strcmp(issued->name, name) == 0 &&
           strcmp(issued->address, address) == 0;
}

struct tls_identity *certificates_get(struct certificates *certificates, const char *name,
                                      const char *address, time_t now,
                                      char error[CONFIG_ERROR_BYTES])
{
    struct issued *place = certificates->kept;
    for (size_t i = 1; i < KEPT && !is_for(place, name, address); i++) {
        struct issued *other = &certificates->kept[i];
        if (is_for(other, name, address) || other->last_use < place->last_use)
            place = other;
    }
    /* The clock may have been set in either direction. */
    time_t renew_s = certificates->config->tokens.count > 1 ? RENEW_LINKED_S : RENEW_S;
    if (!is_for(place, name, address) || llabs(now - place->at) >= renew_s) {
        struct tls_identity *identity = issue(certificates->config, name, address, now, error);
        if (!identity)
            return NULL;
        tls_identity_unref(place->identity);
        *place = (struct issued){.at = now, .identity = identity};
        text_copy(place->name, sizeof place->name, name);
        text_copy(place->address, sizeof place->address, address);
    }
    place->last_use = ++certificates->uses;
    return place->identity;
}
