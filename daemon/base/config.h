/* The daemon's settings: an immutable, reference-counted snapshot that any thread may read. A
 * reload makes a new one, and running tests keep the one they started with. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/allowlist.h"
#include "base/hostlist.h"
#include "base/tokens.h"

#define CONFIG_DEFAULT_PORT 14791
#define CONFIG_ERROR_BYTES 1024
#define CONFIG_MAX_MESH_PEERS 32
#define CONFIG_MAX_PATHS 32

struct topology;

/* `key = value` lines whose meaning belongs to a higher layer. */
struct config_entry {
    char *key;
    char *value;
    int line;
};

struct config_entries {
    struct config_entry *items;
    size_t count;
};

struct config_paths {
    char *items[CONFIG_MAX_PATHS];
    size_t count;
};

struct config_module {
    char *name;
    struct config_entries entries; /* request fields */
    int line;
};

struct config_limits {
    int64_t tests; /* queued or running, started here or by peers */
    int64_t duration_s;
    int64_t threads;      /* of one test */
    int64_t qps;          /* of one test, per direction */
    int64_t pinned_bytes; /* of all tests together */
    int64_t body_bytes;   /* of a caller's request */
    int64_t nesting;
    int64_t connections;
    int64_t waiters; /* callers that wait for a result or follow events */
    int64_t idle_s;
};

/* The sources of the fleet besides `hosts`. A config has at most one of them all. */
struct config_fleet {
    char *hosts_file; /* these three may be NULL */
    char *dns_name;
    char *kubernetes_service;
    char *kubernetes_api;     /* NULL for the one that a pod's environment names */
    char *kubernetes_account; /* the directory of the service account */
    char *topology_labels;    /* a list, the leaf's first; may be NULL */
    int64_t refresh_s;
};

struct config_mesh {
    bool enabled;
    int64_t peers; /* these two are for each port */
    int64_t probes_per_s;
};

struct config_tls {
    bool automatic;         /* the daemon issues its own certificates, by the tokens' authority */
    char *certificate_file; /* or else the site's; with neither, TLS is off */
    char *key_file;
    char *ca_file;    /* who vouches for peers; NULL for the system's authorities */
    int ca_fd;        /* `ca_file` as it was when loaded, or the tokens' authorities, in memory */
    char ca_copy[32]; /* a path that opens the copy; empty without one */
};

struct config {
    char *path;      /* of the config file; may be NULL */
    char *host_name; /* what results call this host; the system's name unless set */
    char *listen;
    char *state_dir; /* may be NULL */
    int log_level;   /* an enum log_level */
    bool watch_files;
    uint64_t files_stamp; /* what service/watch.h found before they were read; 0 if unwatched */
    struct config_limits limits;
    struct config_entries defaults; /* [defaults]: request fields */
    struct config_entries rails;    /* [rails]: name = PCI addresses, devices or CIDRs */
    char *exclude_ports;            /* the same kind of list; may be NULL */
    int64_t history_max_age_s;
    int64_t history_max_bytes;
    int64_t history_hold_s;
    struct hostlist hosts; /* [fleet] hosts; fleet/membership.h has the fleet of any source */
    struct config_fleet fleet;
    struct config_mesh mesh;
    struct config_module *modules;
    size_t module_count;

    struct config_paths topology_files;
    const struct topology *topology; /* what they hold, once settings_load has read it; or NULL */
    void (*release_topology)(const struct topology *topology);

    char *token_file; /* these two may be NULL; their tokens are then none */
    char *read_token_file;
    struct tokens tokens;
    struct tokens read_tokens;
    bool insecure;
    struct hostlist server_names; /* further names that callers may use for a tokenless daemon */
    struct allowlist allow_peers;
    struct config_tls tls;

    struct config_entries keys; /* the fixed keys that the file set, for config_line */
};

/* The command line, which overrides the file. Any text may be NULL. */
struct config_flags {
    const char *path;
    const char *listen;
    const char *state_dir;
    const char *host_name;
    const char *token_file;
    const char *read_token_file;
    bool insecure;
};

/* Reads the config file and the token files, so it blocks. Zeroed flags give the defaults. NULL and
 * an `error` that names the file, the line and the cause. */
struct config *config_load(const struct config_flags *flags, char error[CONFIG_ERROR_BYTES]);

/* The same for a config file's contents; `flags->path` only names it. */
const struct config *config_parse(const char *text, const struct config_flags *flags,
                                  char error[CONFIG_ERROR_BYTES]);

/* The file's keys alone, for the client: no file that they name is opened. */
struct config *config_load_keys(const char *path, char error[CONFIG_ERROR_BYTES]);

const struct config *config_ref(const struct config *config);

/* Takes NULL. */
void config_unref(const struct config *config);

bool config_has_tls(const struct config *config);

/* Whether the fleet comes from a source that may change while this config is in force. */
static inline bool config_discovers_fleet(const struct config *config)
{
    return config->fleet.hosts_file || config->fleet.dns_name || config->fleet.kubernetes_service;
}

static inline bool config_has_fleet(const struct config *config)
{
    return config->hosts.count > 0 || config_discovers_fleet(config);
}

static inline bool config_has_mesh(const struct config *config)
{
    return config->mesh.enabled && config_has_fleet(config);
}

/* NULL when there is no [module NAME]. */
const struct config_module *config_find_module(const struct config *config, const char *name);

/* The line that set a fixed key, or 0. */
int config_line(const struct config *config, const char *key);

/* Writes an `error` about a line of the file, or with `line` 0 about none. Returns false. */
bool config_refuse(const struct config *config, int line, char error[CONFIG_ERROR_BYTES],
                   const char *format, ...) __attribute__((format(printf, 4, 5)));
