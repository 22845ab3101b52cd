#include "fleet/fleet_keys.h"

#include <string.h>

#include "base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define LABEL_CHARACTERS NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ._/"
#define SCHEME "https://"
#define HTTPS_PORT 443

static bool take_word(char *out, size_t size, const char *text, size_t length, const char *allowed)
{
    text_format(out, size, "%.*s", (int)length, text);
    return length > 0 && strspn(out, allowed) == length;
}

bool fleet_keys_parse_service(const char *text, char namespace[FLEET_KEYS_NAME_BYTES],
                              char name[FLEET_KEYS_NAME_BYTES])
{
    const char *slash = strchr(text, '/');
    const char *last = slash ? slash + 1 : text;
    *namespace = '\0';
    return (!slash || take_word(namespace, FLEET_KEYS_NAME_BYTES, text, (size_t)(slash - text),
                                NAME_CHARACTERS)) &&
           take_word(name, FLEET_KEYS_NAME_BYTES, last, strlen(last), NAME_CHARACTERS);
}

bool fleet_keys_parse_api(const char *text, struct address *address)
{
    if (strncmp(text, SCHEME, strlen(SCHEME)) != 0)
        return false;
    text += strlen(SCHEME);
    size_t length = strcspn(text, "/");
    char authority[HOSTLIST_NAME_BYTES];
    text_format(authority, sizeof authority, "%.*s", (int)length, text);
    if ((text[length] && text[length + 1]) || !address_parse(authority, address))
        return false;
    if (address->port == ADDRESS_NO_PORT)
        address->port = HTTPS_PORT;
    return true;
}

bool fleet_keys_parse_labels(const char *text, struct label_keys *labels)
{
    labels->count = 0;
    for (size_t length; text && (length = hostlist_next_item(&text)); text += length)
        if (labels->count == TOPOLOGY_MAX_LABELS ||
            !take_word(labels->keys[labels->count++], FLEET_KEYS_LABEL_BYTES, text, length,
                       LABEL_CHARACTERS))
            return false;
    return !text || labels->count > 0;
}

static bool check_together(const struct config *config, char *error)
{
    static const char *const sources[] = {"hosts", "hosts_file", "dns_name", "kubernetes_service"};
    static const char *const options[] = {"kubernetes_api", "kubernetes_account",
                                          "topology_labels"};
    const char *source = NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(sources); i++) {
        int line = config_line(config, sources[i]);
        if (line && source)
            return config_refuse(config, line, error,
                                 "[fleet] takes either %s or %s, so remove one", source,
                                 sources[i]);
        source = line ? sources[i] : source;
    }
    for (size_t i = 0; !config->fleet.kubernetes_service && i < ARRAY_LENGTH(options); i++)
        if (config_line(config, options[i]))
            return config_refuse(config, config_line(config, options[i]), error,
                                 "%s needs a kubernetes_service", options[i]);
    return !config->fleet.topology_labels || config->topology_files.count == 0 ||
           config_refuse(config, config_line(config, "topology_labels"), error,
                         "the fabric is described either by topology_labels or by [topology] "
                         "file, so remove one");
}

static bool refuse(const struct config *config, const char *key, const char *value,
                   const char *form, char *error)
{
    return config_refuse(config, config_line(config, key), error, "%s: \"%.400s\" is not %s", key,
                         value, form);
}

bool fleet_keys_check(const struct config *config, char error[CONFIG_ERROR_BYTES])
{
    const struct config_fleet *fleet = &config->fleet;
    struct address address;
    struct label_keys labels;
    char namespace[FLEET_KEYS_NAME_BYTES], name[FLEET_KEYS_NAME_BYTES];
    if (fleet->dns_name && !address_parse(fleet->dns_name, &address))
        return refuse(config, "dns_name", fleet->dns_name, "NAME or NAME:PORT", error);
    if (fleet->kubernetes_service &&
        !fleet_keys_parse_service(fleet->kubernetes_service, namespace, name))
        return refuse(config, "kubernetes_service", fleet->kubernetes_service,
                      "NAME or NAMESPACE/NAME, in lower-case letters, digits and '-'", error);
    if (fleet->kubernetes_api && !fleet_keys_parse_api(fleet->kubernetes_api, &address))
        return refuse(config, "kubernetes_api", fleet->kubernetes_api, "https://HOST[:PORT]",
                      error);
    if (!fleet_keys_parse_labels(fleet->topology_labels, &labels))
        return refuse(config, "topology_labels", fleet->topology_labels,
                      "a list of 1 to " TEXT_OF(TOPOLOGY_MAX_LABELS) " keys of labels", error);
    return check_together(config, error);
}
