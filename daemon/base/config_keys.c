#include "base/config_keys.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/address.h"
#include "base/log.h"
#include "base/nearest.h"
#include "base/text.h"
#include "base/textfile.h"
#include "base/units.h"

#define MODULE_PREFIX "module "
#define MODULE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define FAIL(why, ...) text_refuse(why, CONFIG_WHY_BYTES, __VA_ARGS__)
#define LARGE (INT64_C(1) << 53)
#define YEAR_S (INT64_C(365) * 86400)

enum key_type {
    KEY_TEXT,
    KEY_PATH, /* relative to the config file */
    KEY_NUMBER,
    KEY_AGE, /* a time so long that a bare m could be months */
    KEY_BOOL,
    KEY_LOG_LEVEL,
    /* The rest are lists: a further line with the same key adds to them. */
    KEY_TEXT_LIST,
    KEY_PATHS,
    KEY_HOSTS,
    KEY_ALLOWLIST,
};

struct key {
    const char *section;
    const char *name;
    size_t offset;
    enum key_type type;
    enum unit unit;
    const char *preset;
    int64_t min;
    int64_t max;
};

#define KEY(in, key, member, ...)                                                                  \
    {                                                                                              \
        .section = (in), .name = (key), .offset = offsetof(struct config, member), __VA_ARGS__     \
    }
#define LIMIT(member, ...) KEY("limits", #member, limits.member, KEY_NUMBER, __VA_ARGS__)

/* A test holds docs/configuration.md to this table. No name may occur twice. */
static const struct key keys[] = {
    KEY("daemon", "listen", listen, KEY_TEXT, .preset = "127.0.0.1:14791"),
    KEY("daemon", "state_dir", state_dir, KEY_PATH),
    KEY("daemon", "host_name", host_name, KEY_TEXT),
    KEY("daemon", "log_level", log_level, KEY_LOG_LEVEL, .preset = "info"),
    KEY("daemon", "exclude_ports", exclude_ports, KEY_TEXT_LIST),
    KEY("daemon", "watch_files", watch_files, KEY_BOOL),
    KEY("access", "token_file", token_file, KEY_PATH),
    KEY("access", "read_token_file", read_token_file, KEY_PATH),
    KEY("access", "insecure", insecure, KEY_BOOL),
    KEY("access", "server_names", server_names, KEY_HOSTS),
    KEY("access", "allow_peers", allow_peers, KEY_ALLOWLIST),
    KEY("tls", "automatic", tls.automatic, KEY_BOOL),
    KEY("tls", "certificate", tls.certificate_file, KEY_PATH),
    KEY("tls", "key", tls.key_file, KEY_PATH),
    KEY("tls", "ca", tls.ca_file, KEY_PATH),
    KEY("history", "max_age_s", history_max_age_s, KEY_AGE, UNIT_SECONDS, "90d", 0, 100 * YEAR_S),
    KEY("history", "max_bytes", history_max_bytes, KEY_NUMBER, UNIT_BYTES, "1GiB", 0, LARGE),
    KEY("history", "hold_s", history_hold_s, KEY_AGE, UNIT_SECONDS, "10min", 0, YEAR_S),
    KEY("fleet", "hosts", hosts, KEY_HOSTS),
    KEY("fleet", "hosts_file", fleet.hosts_file, KEY_PATH),
    KEY("fleet", "dns_name", fleet.dns_name, KEY_TEXT),
    KEY("fleet", "kubernetes_service", fleet.kubernetes_service, KEY_TEXT),
    KEY("fleet", "kubernetes_api", fleet.kubernetes_api, KEY_TEXT),
    KEY("fleet", "kubernetes_account", fleet.kubernetes_account, KEY_PATH,
        .preset = "/var/run/secrets/kubernetes.io/serviceaccount"),
    KEY("fleet", "topology_labels", fleet.topology_labels, KEY_TEXT_LIST),
    KEY("fleet", "refresh_s", fleet.refresh_s, KEY_NUMBER, UNIT_SECONDS, "10s", 1, 3600),
    KEY("topology", "file", topology_files, KEY_PATHS),
    KEY("mesh", "enabled", mesh.enabled, KEY_BOOL, .preset = "true"),
    KEY("mesh", "peers", mesh.peers, KEY_NUMBER, UNIT_COUNT, "8", 4, CONFIG_MAX_MESH_PEERS),
    KEY("mesh", "probes_per_s", mesh.probes_per_s, KEY_NUMBER, UNIT_COUNT, "100", 20, 1000),
    LIMIT(tests, UNIT_COUNT, "1024", 1, 1 << 20),
    LIMIT(duration_s, UNIT_SECONDS, "30d", 1, 10 * YEAR_S),
    LIMIT(threads, UNIT_COUNT, "256", 1, 4096),
    LIMIT(qps, UNIT_COUNT, "16384", 1, 1 << 20),
    LIMIT(pinned_bytes, UNIT_BYTES, "16GiB", 1, LARGE),
    LIMIT(body_bytes, UNIT_BYTES, "1MiB", 1024, 1 << 30),
    LIMIT(nesting, UNIT_COUNT, "32", 8, 1024),
    LIMIT(connections, UNIT_COUNT, "4096", 16, 1 << 20),
    LIMIT(waiters, UNIT_COUNT, "1024", 1, 1 << 20),
    LIMIT(idle_s, UNIT_SECONDS, "30s", 1, 86400),
};

static const char *const sections[] = {"daemon",   "access",   "tls",    "history",
                                       "fleet",    "topology", "mesh",   "limits",
                                       "defaults", "rails",    "module", NULL};

__attribute__((format(printf, 3, 4))) static bool set_text(char **member, char *why,
                                                           const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0)
        return FAIL(why, "out of memory");
    free(*member);
    *member = text;
    return true;
}

static bool set_path(char **member, const char *file, const char *value, char *why)
{
    const char *slash = file && *value != '/' ? strrchr(file, '/') : NULL;
    if (!slash)
        return set_text(member, why, "%s", value);
    return set_text(member, why, "%.*s/%s", (int)(slash - file), file, value);
}

static bool add_paths(struct config_paths *paths, const char *file, const char *value, char *why)
{
    char *copy = strdup(value);
    bool added = copy || FAIL(why, "out of memory");
    for (char *rest = copy, *path; added && (path = strsep(&rest, ","));) {
        path = textfile_trim(path);
        if (!*path)
            added = FAIL(why, "a comma has no path beside it");
        else if (paths->count == CONFIG_MAX_PATHS)
            added = FAIL(why, "there are more than %d paths", CONFIG_MAX_PATHS);
        else
            added = set_path(&paths->items[paths->count++], file, path, why);
    }
    free(copy);
    return added;
}

static void free_paths(struct config_paths *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        free(paths->items[i]);
}

static bool set_log_level(int *member, const char *value, char *why)
{
    static const char *const names[] = {"error", "warning", "info", "debug"};
    for (*member = LOG_LEVEL_ERROR; *member <= LOG_LEVEL_DEBUG; ++*member)
        if (strcasecmp(value, names[*member]) == 0)
            return true;
    return FAIL(why, "\"%s\" is not error, warning, info or debug", value);
}

static bool add_hosts(struct hostlist *hosts, const char *value, char *why)
{
    if (!hostlist_add(hosts, value))
        return FAIL(why, "%s", hosts->error);
    struct address address;
    for (size_t i = 0; i < hosts->count; i++)
        if (!address_parse(hosts->names[i], &address))
            return FAIL(why, "\"%s\" is not a host name or an address", hosts->names[i]);
    return true;
}

static bool set_number(int64_t *member, const struct key *key, const char *value, char *why)
{
    if (!units_parse_integer(value, key->unit, key->min, key->max, member, why))
        return false;
    const char *minutes = strpbrk(value, "mM");
    bool bare = minutes && !isalpha((unsigned char)minutes[1]);
    return key->type != KEY_AGE || !bare || units_refuse_months(value, why);
}

static bool set_value(struct config *config, const struct key *key, const char *value, char *why)
{
    void *member = (char *)config + key->offset;
    char **text = member;
    switch (key->type) {
    case KEY_TEXT_LIST:
        return set_text(text, why, "%s%s%s", *text ? *text : "", *text ? ", " : "", value);
    case KEY_TEXT:
        return set_text(text, why, "%s", value);
    case KEY_PATH:
        return set_path(text, config->path, value, why);
    case KEY_PATHS:
        return add_paths(member, config->path, value, why);
    case KEY_AGE:
    case KEY_NUMBER:
        return set_number(member, key, value, why);
    case KEY_BOOL:
        return units_parse_bool(value, member) || FAIL(why, "\"%s\" is not true or false", value);
    case KEY_LOG_LEVEL:
        return set_log_level(member, value, why);
    case KEY_HOSTS:
        return add_hosts(member, value, why);
    case KEY_ALLOWLIST:
        if (!allowlist_add(member, value, why, CONFIG_WHY_BYTES))
            return false;
        return !allowlist_is_empty(member) || FAIL(why, "the list names nobody");
    }
    return false;
}

bool config_keys_set_defaults(struct config *config, char why[CONFIG_WHY_BYTES])
{
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        if (keys[i].preset && !set_value(config, &keys[i], keys[i].preset, why))
            return false;
    return true;
}

static int find_line(const struct config_entries *entries, const char *key)
{
    for (size_t i = 0; i < entries->count; i++)
        if (strcmp(entries->items[i].key, key) == 0)
            return entries->items[i].line;
    return 0;
}

int config_line(const struct config *config, const char *key)
{
    return find_line(&config->keys, key);
}

static bool add_entry(struct config_entries *entries, const struct config_entry *entry, char *why)
{
    int earlier = find_line(entries, entry->key);
    if (earlier)
        return FAIL(why, "%s is already set on line %d", entry->key, earlier);
    struct config_entry *items = reallocarray(entries->items, entries->count + 1, sizeof *items);
    if (!items)
        return FAIL(why, "out of memory");
    entries->items = items;
    struct config_entry *added = &items[entries->count++];
    *added = (struct config_entry){strdup(entry->key), strdup(entry->value), entry->line};
    return (added->key && added->value) || FAIL(why, "out of memory");
}

const struct config_module *config_find_module(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->module_count; i++)
        if (strcmp(config->modules[i].name, name) == 0)
            return &config->modules[i];
    return NULL;
}

static bool add_module(struct config *config, const char *name, int line, char *why)
{
    if (!*name || name[strspn(name, MODULE_CHARACTERS)])
        return FAIL(why, "write [module NAME], with a name of letters, digits, '.', '_' and '-'");
    const struct config_module *earlier = config_find_module(config, name);
    if (earlier)
        return FAIL(why, "[module %s] already begins on line %d", name, earlier->line);
    struct config_module *modules =
        reallocarray(config->modules, config->module_count + 1, sizeof *modules);
    if (!modules)
        return FAIL(why, "out of memory");
    config->modules = modules;
    struct config_module *added = &modules[config->module_count++];
    *added = (struct config_module){.name = strdup(name), .line = line};
    return added->name || FAIL(why, "out of memory");
}

/* NULL when the section is no module. */
static const char *module_name(const char *section)
{
    if (strcasecmp(section, "module") == 0)
        return "";
    if (strncasecmp(section, MODULE_PREFIX, strlen(MODULE_PREFIX)) != 0)
        return NULL;
    section += strlen(MODULE_PREFIX);
    return section + strspn(section, " \t");
}

bool config_keys_open_section(struct config *config, const char *section, int line,
                              char why[CONFIG_WHY_BYTES])
{
    const char *module = module_name(section);
    if (module)
        return add_module(config, module, line, why);
    for (const char *const *known = sections; *known; known++)
        if (strcasecmp(section, *known) == 0)
            return true;
    const char *meant = nearest_name(section, sections);
    if (meant)
        return FAIL(why, "unknown section [%s]; did you mean [%s]?", section, meant);
    FAIL(why, "unknown section [%s]; the sections are", section);
    for (const char *const *known = sections; *known; known++)
        text_append(why, CONFIG_WHY_BYTES, " [%s]", *known);
    return false;
}

static const struct key *find_key(const char *name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        if (strcasecmp(keys[i].name, name) == 0)
            return &keys[i];
    return NULL;
}

static bool refuse_unknown_key(const char *section, const char *name, char *why)
{
    struct nearest nearest = {.given = name};
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        nearest_offer(&nearest, keys[i].name);
    if (nearest.best)
        return FAIL(why, "unknown key \"%s\"; did you mean %s in [%s]?", name, nearest.best,
                    find_key(nearest.best)->section);
    FAIL(why, "unknown key \"%.100s\"; [%s] has", name, section);
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        if (strcasecmp(keys[i].section, section) == 0)
            text_append(why, CONFIG_WHY_BYTES, " %s", keys[i].name);
    return false;
}

static bool set_fixed_key(struct config *config, const char *section,
                          const struct config_entry *entry, char *why)
{
    const struct key *key = find_key(entry->key);
    if (!key)
        return refuse_unknown_key(section, entry->key, why);
    if (strcasecmp(section, key->section) != 0)
        return FAIL(why, "%s belongs in [%s]", key->name, key->section);
    if (!*entry->value)
        return FAIL(why, "%s has no value; leave the line out for the default", key->name);

    bool extends = key->type >= KEY_TEXT_LIST && config_line(config, key->name);
    struct config_entry named = {(char *)key->name, entry->value, entry->line};
    if (!extends && !add_entry(&config->keys, &named, why))
        return false;
    char cause[CONFIG_WHY_BYTES];
    return set_value(config, key, entry->value, cause) || FAIL(why, "%s: %s", key->name, cause);
}

bool config_keys_set(struct config *config, const char *section, const struct config_entry *entry,
                     char why[CONFIG_WHY_BYTES])
{
    if (module_name(section))
        return add_entry(&config->modules[config->module_count - 1].entries, entry, why);
    if (strcasecmp(section, "defaults") == 0)
        return add_entry(&config->defaults, entry, why);
    if (strcasecmp(section, "rails") == 0)
        return add_entry(&config->rails, entry, why);
    return set_fixed_key(config, section, entry, why);
}

static void free_entries(struct config_entries *entries)
{
    for (size_t i = 0; i < entries->count; i++) {
        free(entries->items[i].key);
        free(entries->items[i].value);
    }
    free(entries->items);
}

void config_keys_free(struct config *config)
{
    for (const struct key *key = keys; key < keys + ARRAY_LENGTH(keys); key++) {
        void *member = (char *)config + key->offset;
        if (key->type == KEY_TEXT || key->type == KEY_PATH || key->type == KEY_TEXT_LIST)
            free(*(char **)member);
        else if (key->type == KEY_PATHS)
            free_paths(member);
        else if (key->type == KEY_HOSTS)
            hostlist_free(member);
        else if (key->type == KEY_ALLOWLIST)
            allowlist_free(member);
    }
    for (size_t i = 0; i < config->module_count; i++) {
        free(config->modules[i].name);
        free_entries(&config->modules[i].entries);
    }
    free(config->modules);
    free_entries(&config->defaults);
    free_entries(&config->rails);
    free_entries(&config->keys);
}
