/* The authority that a token gives, and the certificates that a daemon issues by it over time. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <gnutls/x509.h>
#include <stdlib.h>
#include <string.h>

#include "base/authority.h"
#include "http/certificates.h"
#include "http/tls_identity.h"

#define OLD "the-old-token-of-the-fleet"
#define NEW "the-new-token-of-the-fleet"
#define HOUR ((time_t)3600)
#define DAY (24 * HOUR)
#define NOW ((time_t)1800000000)

static time_t callers_clock;

static time_t read_callers_clock(time_t *out)
{
    if (out)
        *out = callers_clock;
    return callers_clock;
}

static struct tokens tokens_of(const char *text)
{
    struct tokens tokens;
    char error[256];
    assert_true(tokens_parse(&tokens, text, error, sizeof error));
    return tokens;
}

static struct certificates *start(const char *tokens)
{
    char error[CONFIG_ERROR_BYTES];
    struct config *config = (struct config *)config_parse("", &(struct config_flags){0}, error);
    config->tokens = tokens_of(tokens);
    struct certificates *certificates = certificates_new(config);
    config_unref(config);
    return certificates;
}

static const char *chain_at(struct certificates *certificates, time_t now)
{
    char error[CONFIG_ERROR_BYTES];
    return certificates_get(certificates, "node1", "192.0.2.1", now, error)->certificate;
}

static gnutls_datum_t datum(const char *text)
{
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

static bool is_trusted(const char *chain, const char *token, time_t now)
{
    struct tokens tokens = tokens_of(token);
    char *authority = authority_certificates(&tokens);
    gnutls_datum_t texts[] = {datum(authority), datum(chain)};
    gnutls_x509_trust_list_t trust;
    gnutls_x509_crt_t *list;
    unsigned count;
    unsigned faults;
    callers_clock = now;
    assert_int_equal(gnutls_x509_trust_list_init(&trust, 0), 0);
    assert_int_equal(
        gnutls_x509_trust_list_add_trust_mem(trust, &texts[0], NULL, GNUTLS_X509_FMT_PEM, 0, 0), 1);
    assert_true(gnutls_x509_crt_list_import2(&list, &count, &texts[1], GNUTLS_X509_FMT_PEM, 0) >=
                0);
    assert_int_equal(gnutls_x509_trust_list_verify_crt(trust, list, count, 0, &faults, NULL), 0);
    for (unsigned i = 0; i < count; i++)
        gnutls_x509_crt_deinit(list[i]);
    gnutls_free(list);
    gnutls_x509_trust_list_deinit(trust, 1);
    free(authority);
    return faults == 0;
}

/* Copies of fleet-ca.pem, and hosts of other versions, depend on it. */
static void a_token_always_gives_the_same_authority(void **state)
{
    (void)state;
    static const char saved[] = "-----BEGIN CERTIFICATE-----\n"
                                "MIIBwjCCAWigAwIBAgIQAQlRTKyISbIIRO2WhxjQvDAKBggqhkjOPQQDAjAlMSMw\n"
                                "IQYDVQQDExpyZG1hYmVuY2hkIGZsZWV0IGF1dGhvcml0eTAgFw03MDAxMDEwMDAw\n"
                                "MDBaGA85OTk5MTIzMTIzNTk1OVowJTEjMCEGA1UEAxMacmRtYWJlbmNoZCBmbGVl\n"
                                "dCBhdXRob3JpdHkwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAATgjk3pyX1C6ta5\n"
                                "+FDl4giTJOVNf1rmItaV57ZIGi7Rn7hz1gDBGqq+nBEkNgwNvCk9ePG0S9gsMLGk\n"
                                "eoYhnG2Oo3gwdjAPBgNVHRMBAf8EBTADAQH/MA4GA1UdDwEB/wQEAwICBDATBgNV\n"
                                "HSUEDDAKBggrBgEFBQcDATAdBgNVHQ4EFgQUPMelv1PVOEfhZGOWxmucuO5Cf0kw\n"
                                "HwYDVR0jBBgwFoAUPMelv1PVOEfhZGOWxmucuO5Cf0kwCgYIKoZIzj0EAwIDSAAw\n"
                                "RQIgTjde9ggB5CuqeuuZgzj0WSgYcy3xKMHMhxwqdvWIYM4CIQDKKlAwqliUHqaA\n"
                                "NBHSrQByWXiNAc+IeEjdQzF+jZqO4w==\n"
                                "-----END CERTIFICATE-----\n";
    struct tokens old = tokens_of(OLD);
    struct tokens other = tokens_of(NEW);
    struct tokens both = tokens_of(OLD "\n" NEW);
    assert_true(authority_matches(saved, &old));
    assert_false(authority_matches(saved, &other));
    assert_false(authority_matches(saved, &both));
    char *two = authority_certificates(&both);
    assert_true(authority_matches(two, &both));
    assert_false(authority_matches(two, &other));
    free(two);
}

static void clocks_may_differ_by_months(void **state)
{
    (void)state;
    struct certificates *certificates = start(OLD);
    const char *chain = chain_at(certificates, NOW);
    assert_true(is_trusted(chain, OLD, NOW - 330 * DAY));
    assert_true(is_trusted(chain, OLD, NOW + 330 * DAY));
    assert_false(is_trusted(chain, OLD, NOW + 370 * DAY));
    assert_false(is_trusted(chain, NEW, NOW));
    certificates_free(certificates);
}

static void a_certificate_is_renewed_as_time_passes_or_the_clock_is_set(void **state)
{
    (void)state;
    struct certificates *certificates = start(OLD);
    char *first = strdup(chain_at(certificates, NOW));
    assert_string_equal(chain_at(certificates, NOW + 20 * DAY), first);
    free(first);
    for (time_t now = NOW; now < NOW + 800 * DAY; now += 25 * DAY)
        assert_true(is_trusted(chain_at(certificates, now), OLD, now + 330 * DAY));
    assert_true(is_trusted(chain_at(certificates, 10), OLD, 20));
    assert_true(is_trusted(chain_at(certificates, NOW), OLD, NOW));
    certificates_free(certificates);
}

static void in_a_rotation_the_link_is_brief_and_stays_fresh(void **state)
{
    (void)state;
    struct certificates *certificates = start(NEW "\n" OLD);
    assert_false(is_trusted(chain_at(certificates, NOW), NEW, NOW + 25 * HOUR));
    for (time_t now = NOW; now < NOW + 3 * DAY; now += 5 * HOUR) {
        assert_true(is_trusted(chain_at(certificates, now), NEW, now + 22 * HOUR));
        assert_true(is_trusted(chain_at(certificates, now), OLD, now - 22 * HOUR));
    }
    certificates_free(certificates);
}

int main(void)
{
    gnutls_global_set_time_function(read_callers_clock);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_always_gives_the_same_authority),
        cmocka_unit_test(clocks_may_differ_by_months),
        cmocka_unit_test(a_certificate_is_renewed_as_time_passes_or_the_clock_is_set),
        cmocka_unit_test(in_a_rotation_the_link_is_brief_and_stays_fresh),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
