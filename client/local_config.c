#include "local_config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/authority_file.h"
#include "base/text.h"
#include "client/directories.h"
#include "http/listener.h"

#define USUAL_FILE SYSCONFDIR "/rdmabenchd/rdmabenchd.conf"

static void take_address(struct local_config *local, const char *listen)
{
    struct address address;
    if (!listener_parse(listen, &address))
        return;
    bool any = strcmp(address.host, "::") == 0 || strcmp(address.host, "0.0.0.0") == 0;
    const char *host = any ? "localhost" : address.host;
    text_format(local->address, sizeof local->address, strchr(host, ':') ? "[%s]:%d" : "%s:%d",
                host, address.port);
}

static void take_path(char out[PATH_MAX], const char *path)
{
    (void)snprintf(out, PATH_MAX, "%s", path ? path : "");
}

void local_config_load(struct local_config *local)
{
    const char *named = getenv("RDMABENCH_CONFIG");
    const char *path = named && *named ? named : USUAL_FILE;
    *local = (struct local_config){0};
    authority_file_path(path, local->authority_file);
    if (path != named && access(path, F_OK) != 0)
        return;
    const struct config *config = config_load_keys(path, local->unusable);
    if (!config)
        return;
    /* Without the key, the daemon may have been told on its command line. */
    if (config_line(config, "listen"))
        take_address(local, config->listen);
    else
        take_address(local, "*");
    local->tls = config_has_tls(config);
    take_path(local->token_file, config->token_file);
    take_path(local->read_token_file, config->read_token_file);
    take_path(local->certificate_file, config->tls.certificate_file);
    take_path(local->ca_file, config->tls.ca_file);
    if (config->token_file)
        authority_file_path(config->token_file, local->authority_file);
    config_unref(config);
}
