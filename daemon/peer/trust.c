#include "peer/trust.h"

#include <gnutls/gnutls.h>
#include <string.h>

#include "base/text.h"

enum {
    OPENSSL_NOT_YET_VALID = 9,
    OPENSSL_EXPIRED = 10,
};

bool trust_only(CURL *handle, const char *path)
{
#if LIBCURL_VERSION_NUM >= 0x075700
    /* libcurl would remember the file by its name, which a later set of authorities can have. */
    curl_easy_setopt(handle, CURLOPT_CA_CACHE_TIMEOUT, 0L);
#endif
    return !path || (curl_easy_setopt(handle, CURLOPT_CAINFO, path) == CURLE_OK &&
                     curl_easy_setopt(handle, CURLOPT_CAPATH, NULL) != CURLE_OUT_OF_MEMORY);
}

bool trust_was_refused(CURLcode result)
{
    if (result == CURLE_SSL_CACERT) /* a code of its own before libcurl 7.62 */
        return true;
    return result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
}

/* The result is that of whichever library libcurl was built on; these values do not collide. */
bool trust_failed_on_dates(CURL *handle)
{
    long result = 0;
    curl_easy_getinfo(handle, CURLINFO_SSL_VERIFYRESULT, &result);
    return result == OPENSSL_NOT_YET_VALID || result == OPENSSL_EXPIRED ||
           (result > 0 && (result & (GNUTLS_CERT_NOT_ACTIVATED | GNUTLS_CERT_EXPIRED)) != 0);
}

bool trust_any_name(CURL *handle, const char *address, const char *path)
{
    char text[1024];
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, 0L);
    /* A GnuTLS server hangs up on a name with an underscore, so it is told another. */
    if (strchr(address, '_'))
        address = "rdmabenchd";
    text_format(text, sizeof text, "https://%s%s", address, path);
    return curl_easy_setopt(handle, CURLOPT_URL, text) == CURLE_OK;
}
