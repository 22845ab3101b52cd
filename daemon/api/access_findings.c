#include "api/access_findings.h"

#include <string.h>
#include <unistd.h>

#include "base/authority_file.h"
#include "base/text.h"
#include "http/listener.h"

static void add(json_t *findings, const char *code, const char *detail, const char *hint)
{
    json_array_append_new(findings,
                          json_pack("{ss ss sn sn ss ss}", "code", code, "severity", "warning",
                                    "device", "port", "detail", detail, "hint", hint));
}

static void check_authority_file(json_t *findings, const struct config *config)
{
    char path[PATH_MAX];
    char detail[512];
    authority_file_path(config->token_file, path);
    /* A mounted Secret need not have the file, and nothing could write it there. */
    if (config->files_stamp && access(path, F_OK) != 0)
        return;
    if (authority_file_is_current(path, &config->tokens))
        return;
    text_format(detail, sizeof detail,
                "%s is missing or does not match the token file, so curl and Prometheus cannot "
                "rely on it",
                path);
    add(findings, "authority_outdated", detail,
        "Run `systemctl reload rdmabenchd`, or `rdmabenchd --config FILE --write-authority` as the "
        "directory's owner. Then copy the file to the callers that keep their own.");
}

void access_findings_add(json_t *findings, const struct config *config)
{
    /* No file can lie beside the token of a temporary daemon. */
    if (config->tls.automatic && strncmp(config->token_file, "/proc/", strlen("/proc/")) != 0)
        check_authority_file(findings, config);
    if (config_has_tls(config) || !config->token_file || listener_is_loopback(config))
        return;
    char detail[512];
    text_format(detail, sizeof detail,
                "the daemon listens on %s without TLS, so the tokens of curl, Prometheus and the "
                "dashboard cross the network in the clear",
                config->listen);
    add(findings, "token_in_clear", detail,
        "Set automatic = true under [tls] on every host and restart the daemons. Callers then use "
        "https:// and trust fleet-ca.pem, which lies beside the token.");
}
