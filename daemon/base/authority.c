#include "base/authority.h"

#include <arpa/inet.h>
#include <gnutls/crypto.h>
#include <gnutls/x509.h>
#include <nettle/bignum.h>
#include <nettle/ecc-curve.h>
#include <nettle/ecc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define NO_EXPIRY ((time_t)-1)

enum {
    COORDINATE_BYTES = 32,
    KEY_ID_BYTES = 20,
    SERIAL_BYTES = 16,
};

struct authority {
    gnutls_x509_privkey_t key;
    gnutls_x509_crt_t certificate; /* signed by itself */
};

/* GnuTLS cannot work out a public key from a private one, but Nettle, which it is built on, can.
 * The curve is P-256 since browsers take no Ed25519. */
static int import_key(gnutls_x509_privkey_t key, const unsigned char secret[COORDINATE_BYTES])
{
    struct ecc_scalar scalar;
    struct ecc_point point;
    mpz_t k;
    mpz_t x;
    mpz_t y;
    ecc_scalar_init(&scalar, nettle_get_secp_256r1());
    ecc_point_init(&point, nettle_get_secp_256r1());
    mpz_inits(k, x, y, NULL);

    /* Without its top bit, every secret is below the curve's order. */
    unsigned char bytes[3][COORDINATE_BYTES];
    memcpy(bytes[0], secret, COORDINATE_BYTES);
    bytes[0][0] &= 0x7f;
    nettle_mpz_set_str_256_u(k, COORDINATE_BYTES, bytes[0]);
    int status = GNUTLS_E_ILLEGAL_PARAMETER;
    if (ecc_scalar_set(&scalar, k)) {
        ecc_point_mul_g(&point, &scalar);
        ecc_point_get(&point, x, y);
        nettle_mpz_get_str_256(COORDINATE_BYTES, bytes[1], x);
        nettle_mpz_get_str_256(COORDINATE_BYTES, bytes[2], y);
        status = gnutls_x509_privkey_import_ecc_raw(key, GNUTLS_ECC_CURVE_SECP256R1,
                                                    &(gnutls_datum_t){bytes[1], COORDINATE_BYTES},
                                                    &(gnutls_datum_t){bytes[2], COORDINATE_BYTES},
                                                    &(gnutls_datum_t){bytes[0], COORDINATE_BYTES});
    }
    explicit_bzero(bytes, sizeof bytes);
    mpz_clears(k, x, y, NULL);
    ecc_point_clear(&point);
    ecc_scalar_clear(&scalar);
    return status;
}

static int get_key_id(gnutls_x509_crt_t certificate, unsigned char id[KEY_ID_BYTES])
{
    size_t size = KEY_ID_BYTES;
    return gnutls_x509_crt_get_key_id(certificate, GNUTLS_KEYID_USE_SHA1, id, &size);
}

/* An unsigned certificate. All authorities have one name and differ by their key's id, since GnuTLS
 * looks only for those that are named at the end of a chain. */
static int describe(gnutls_x509_crt_t *made, gnutls_x509_privkey_t key, bool is_authority,
                    time_t from, time_t until)
{
    unsigned char id[KEY_ID_BYTES];
    unsigned char serial[SERIAL_BYTES];
    int status;
    if ((status = gnutls_x509_crt_init(made)) < 0 ||
        (status = gnutls_x509_crt_set_key(*made, key)) < 0 ||
        (status = get_key_id(*made, id)) < 0 ||
        (status = gnutls_rnd(GNUTLS_RND_NONCE, serial, sizeof serial)) < 0)
        return status;
    serial[0] = 1; /* positive, and of full length */
    const char *name = is_authority ? "rdmabenchd fleet authority" : "rdmabenchd";
    unsigned usage = is_authority ? GNUTLS_KEY_KEY_CERT_SIGN : GNUTLS_KEY_DIGITAL_SIGNATURE;
    if ((status = gnutls_x509_crt_set_version(*made, 3)) < 0 ||
        (status = gnutls_x509_crt_set_serial(*made, serial, sizeof serial)) < 0 ||
        (status = gnutls_x509_crt_set_dn_by_oid(*made, GNUTLS_OID_X520_COMMON_NAME, 0, name,
                                                (unsigned)strlen(name))) < 0 ||
        (status = gnutls_x509_crt_set_activation_time(*made, MAX(from, 0))) < 0 ||
        (status = gnutls_x509_crt_set_expiration_time(*made, until)) < 0 ||
        (status = gnutls_x509_crt_set_basic_constraints(*made, is_authority, -1)) < 0 ||
        (status = gnutls_x509_crt_set_key_usage(*made, usage)) < 0 ||
        (status = gnutls_x509_crt_set_key_purpose_oid(*made, GNUTLS_KP_TLS_WWW_SERVER, 0)) < 0)
        return status;
    return gnutls_x509_crt_set_subject_key_id(*made, id, sizeof id);
}

static int sign(gnutls_x509_crt_t certificate, const struct authority *issuer)
{
    unsigned char id[KEY_ID_BYTES];
    int status;
    if ((status = get_key_id(issuer->certificate, id)) < 0 ||
        (status = gnutls_x509_crt_set_authority_key_id(certificate, id, sizeof id)) < 0)
        return status;
    return gnutls_x509_crt_sign2(certificate, issuer->certificate, issuer->key, GNUTLS_DIG_SHA256,
                                 0);
}

/* `all` starts zeroed, and is for close_all whatever this returns. */
static int open_all(struct authority all[TOKENS_MAX], const struct tokens *tokens)
{
    int status = tokens->count > 0 ? 0 : GNUTLS_E_INSUFFICIENT_CREDENTIALS;
    for (size_t i = 0; status >= 0 && i < tokens->count; i++)
        if ((status = gnutls_x509_privkey_init(&all[i].key)) >= 0 &&
            (status = import_key(all[i].key, tokens->items[i].authority_key)) >= 0 &&
            (status = describe(&all[i].certificate, all[i].key, true, 0, NO_EXPIRY)) >= 0)
            status = sign(all[i].certificate, &all[i]);
    return status;
}

static void close_all(struct authority all[TOKENS_MAX])
{
    for (size_t i = 0; i < TOKENS_MAX; i++) {
        gnutls_x509_crt_deinit(all[i].certificate);
        gnutls_x509_privkey_deinit(all[i].key);
    }
}

/* Frees `pem`. */
static int append(char **text, gnutls_datum_t *pem)
{
    char *longer;
    if (asprintf(&longer, "%s%.*s", *text ? *text : "", (int)pem->size, pem->data) < 0) {
        longer = NULL;
    } else {
        free(*text);
        *text = longer;
    }
    explicit_bzero(pem->data, pem->size);
    gnutls_free(pem->data);
    return longer ? 0 : GNUTLS_E_MEMORY_ERROR;
}

static int append_certificate(char **text, gnutls_x509_crt_t certificate)
{
    gnutls_datum_t pem;
    int status = gnutls_x509_crt_export2(certificate, GNUTLS_X509_FMT_PEM, &pem);
    return status < 0 ? status : append(text, &pem);
}

char *authority_certificates(const struct tokens *tokens)
{
    struct authority all[TOKENS_MAX] = {0};
    char *text = NULL;
    int status = open_all(all, tokens);
    for (size_t i = 0; status >= 0 && i < tokens->count; i++)
        status = append_certificate(&text, all[i].certificate);
    close_all(all);
    if (status >= 0)
        return text;
    free(text);
    return NULL;
}

static bool has_key_of(const gnutls_x509_crt_t *list, unsigned count, gnutls_x509_crt_t wanted)
{
    unsigned char ids[2][KEY_ID_BYTES];
    for (unsigned i = 0; i < count; i++)
        if (get_key_id(list[i], ids[0]) >= 0 && get_key_id(wanted, ids[1]) >= 0 &&
            memcmp(ids[0], ids[1], KEY_ID_BYTES) == 0)
            return true;
    return false;
}

bool authority_matches(const char *pem, const struct tokens *tokens)
{
    gnutls_datum_t text = {(unsigned char *)pem, (unsigned)strlen(pem)};
    gnutls_x509_crt_t *found;
    unsigned count;
    if (gnutls_x509_crt_list_import2(&found, &count, &text, GNUTLS_X509_FMT_PEM, 0) < 0)
        return false;
    struct authority all[TOKENS_MAX] = {0};
    bool matches = count == tokens->count && open_all(all, tokens) >= 0;
    for (size_t i = 0; matches && i < tokens->count; i++)
        matches = has_key_of(found, count, all[i].certificate);
    close_all(all);
    for (unsigned i = 0; i < count; i++)
        gnutls_x509_crt_deinit(found[i]);
    gnutls_free(found);
    return matches;
}

static int add_name(gnutls_x509_crt_t certificate, const char *name)
{
    struct in6_addr ip;
    unsigned size = 0;
    if (inet_pton(AF_INET, name, &ip) == 1)
        size = sizeof(struct in_addr);
    else if (inet_pton(AF_INET6, name, &ip) == 1)
        size = sizeof ip;
    if (size > 0)
        return gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_IPADDRESS, &ip, size,
                                                    GNUTLS_FSAN_APPEND);
    return gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_DNSNAME, name,
                                                (unsigned)strlen(name), GNUTLS_FSAN_APPEND);
}

static int append_host(char **chain, gnutls_x509_privkey_t key, const char *const *names,
                       const struct authority *issuer, time_t now)
{
    gnutls_x509_crt_t host = NULL;
    int status = describe(&host, key, false, now - AUTHORITY_VALID_S, now + AUTHORITY_VALID_S);
    for (; status >= 0 && *names; names++)
        status = add_name(host, *names);
    if (status >= 0 && (status = sign(host, issuer)) >= 0)
        status = append_certificate(chain, host);
    gnutls_x509_crt_deinit(host);
    return status;
}

static int append_link(char **chain, const struct authority *subject,
                       const struct authority *issuer, time_t now)
{
    gnutls_x509_crt_t link = NULL;
    int status = describe(&link, subject->key, true, now - AUTHORITY_LINK_VALID_S,
                          now + AUTHORITY_LINK_VALID_S);
    if (status >= 0 && (status = sign(link, issuer)) >= 0)
        status = append_certificate(chain, link);
    gnutls_x509_crt_deinit(link);
    return status;
}

/* The chain has no branches, since OpenSSL and GnuTLS try no second path. It runs from the last
 * token to the first, so that an old authority signs one that was added, and not the reverse. */
int authority_issue(const struct tokens *tokens, const char *const *names, time_t now, char **chain,
                    char **key)
{
    struct authority all[TOKENS_MAX] = {0};
    gnutls_x509_privkey_t own = NULL;
    gnutls_datum_t pem;
    int status;
    *chain = *key = NULL;
    if ((status = open_all(all, tokens)) >= 0 && (status = gnutls_x509_privkey_init(&own)) >= 0 &&
        (status = gnutls_x509_privkey_generate(
             own, GNUTLS_PK_ECDSA, GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0)) >= 0 &&
        (status = gnutls_x509_privkey_export2(own, GNUTLS_X509_FMT_PEM, &pem)) >= 0 &&
        (status = append(key, &pem)) >= 0)
        status = append_host(chain, own, names, &all[tokens->count - 1], now);
    for (size_t i = tokens->count; status >= 0 && i > 1; i--)
        status = append_link(chain, &all[i - 1], &all[i - 2], now);
    gnutls_x509_privkey_deinit(own);
    close_all(all);
    return status;
}
