#include "service/settings.h"

#include <string.h>
#include <sys/stat.h>

#include "api/access_findings.h"
#include "base/log.h"
#include "base/text.h"
#include "fleet/fleet_keys.h"
#include "host/rails.h"
#include "http/listener.h"
#include "http/tls.h"
#include "path/topology_read.h"
#include "request/request.h"
#include "service/watch.h"

static bool check_requests(const struct config *config, char *error)
{
    struct problem problem;
    int line = 0;
    if (!request_check_defaults(&config->defaults, &problem, &line))
        return config_refuse(config, line, error, "[defaults]: %s", problem.detail);
    for (size_t i = 0; i < config->module_count; i++) {
        const struct config_module *module = &config->modules[i];
        if (!request_check_module(&module->entries, config, &problem, &line))
            return config_refuse(config, line > 0 ? line : module->line, error, "[module %s]: %s",
                                 module->name, problem.detail);
    }
    return true;
}

static bool check_ports(const struct config *config, char *error)
{
    char why[CONFIG_ERROR_BYTES];
    return rails_check_config(config, why, sizeof why) ||
           config_refuse(config, 0, error, "%s: %s", config->path, why);
}

static bool check_tls(const struct config *config, char *error)
{
    if (!config_has_tls(config))
        return true;
    struct tls *tls = tls_new(config, error);
    bool loaded = tls != NULL;
    tls_free(tls);
    return loaded;
}

static bool read_topology(struct config *config, char *error)
{
    const struct config_paths *files = &config->topology_files;
    if (files->count == 0)
        return true;
    struct topology_error refusal;
    config->topology =
        topology_read_files((const char *const *)files->items, files->count, &refusal);
    config->release_topology = topology_unref;
    return config->topology || config_refuse(config, 0, error, "topology file %s: %s",
                                             files->items[refusal.text], refusal.why);
}

/* Watched files are read again once they are known and stamped, so that no change is missed. */
static struct config *load(const struct config_flags *flags, char *error)
{
    struct config *config = config_load(flags, error);
    if (!config || !watch_is_wanted(config))
        return config;
    uint64_t stamp = watch_stamp(config);
    config_unref(config);
    if ((config = config_load(flags, error)))
        config->files_stamp = stamp;
    return config;
}

const struct config *settings_load(const struct config_flags *flags, char error[CONFIG_ERROR_BYTES])
{
    struct config *config = load(flags, error);
    if (config && listener_check(config, error) && check_requests(config, error) &&
        check_ports(config, error) && fleet_keys_check(config, error) && check_tls(config, error) &&
        read_topology(config, error))
        return config;
    config_unref(config);
    return NULL;
}

bool settings_can_reload(const struct config *current, const struct config *next,
                         char error[CONFIG_ERROR_BYTES])
{
    const char *key = NULL;
    if (!text_same(current->listen, next->listen))
        key = "listen";
    else if (!text_same(current->state_dir, next->state_dir))
        key = "state_dir";
    else if (config_has_tls(current) != config_has_tls(next))
        key = current->tls.automatic || next->tls.automatic ? "automatic" : "certificate";
    else if (current->limits.idle_s != next->limits.idle_s)
        key = "idle_s";
    return !key || config_refuse(next, config_line(next, key), error,
                                 "this change of %s takes a restart", key);
}

static void warn_about_tokens(const char *path, const struct tokens *tokens)
{
    struct stat status;
    if (tokens->weak)
        log_warning("%s has a token short enough to guess; --make-token makes a good one", path);
    if (path && stat(path, &status) == 0 && status.st_mode & S_IROTH)
        log_warning("every user of this host can read %s; chmod o-r it", path);
}

static void warn_about_access(const struct config *config)
{
    json_t *findings = json_array();
    access_findings_add(findings, config);
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        log_warning("%s. %s", json_string_value(json_object_get(finding, "detail")),
                    json_string_value(json_object_get(finding, "hint")));
    }
    json_decref(findings);
}

void settings_warn(const struct config *config)
{
    warn_about_access(config);
    warn_about_tokens(config->token_file, &config->tokens);
    warn_about_tokens(config->read_token_file, &config->read_tokens);
    if (config->insecure && !config->token_file)
        log_warning("running without a token: whoever reaches the port can run tests");
    if (config->allow_peers.network_count > 0 && config->allow_peers.names.count > 0)
        log_warning(
            "allow_peers has a name, \"%s\", so its addresses do not restrict incoming calls",
            config->allow_peers.names.names[0]);
}
