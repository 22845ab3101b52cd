#include "host/selector.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "rdma/pci.h"

#define SEPARATORS ", \t\r\n"
#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-.*?"
#define ENTRY_BYTES 96
#define MAX_PORT 255

struct selector {
    enum {
        BY_SUBNET,
        BY_PCI,
        BY_NAME
    } kind;
    struct subnet subnet;
    int64_t pci;
    char name[ENTRY_BYTES];
    long port; /* 0 for all */
};

static bool next_entry(const char **list, char entry[ENTRY_BYTES])
{
    *list += strspn(*list, SEPARATORS);
    size_t length = strcspn(*list, SEPARATORS);
    text_format(entry, ENTRY_BYTES, "%.*s", (int)length, *list);
    *list += length;
    return length > 0;
}

static bool is_name(const char *text)
{
    /* Digits and dots alone are a mistyped address. */
    return strlen(text) < PORT_NAME_BYTES && !text[strspn(text, NAME_CHARACTERS)] &&
           text[strspn(text, DIGITS ".")];
}

static bool parse(const char *entry, struct selector *selector)
{
    *selector = (struct selector){.kind = BY_SUBNET};
    if (subnet_parse(entry, &selector->subnet))
        return true;

    text_copy(selector->name, sizeof selector->name, entry);
    char *mark = strrchr(selector->name, strchr(entry, '/') ? '/' : ':');
    if (mark && mark[1] && !mark[1 + strspn(mark + 1, DIGITS)]) {
        *mark = '\0';
        selector->port = strtol(mark + 1, NULL, 10);
        if (selector->port < 1 || selector->port > MAX_PORT)
            return false;
    }
    selector->pci = pci_parse(selector->name);
    selector->kind = selector->pci >= 0 ? BY_PCI : BY_NAME;
    return selector->kind == BY_PCI || is_name(selector->name);
}

bool selector_check(const char *list, char *why, size_t size)
{
    char entry[ENTRY_BYTES];
    struct selector selector;
    while (next_entry(&list, entry))
        if (!parse(entry, &selector)) {
            text_format(why, size,
                        "\"%s\" is not a PCI address (0000:3b:00.0), a device (mlx5_0, mlx5_0:1) "
                        "or a CIDR (192.0.2.0/24)",
                        entry);
            return false;
        }
    return true;
}

bool selector_subnet_matches(const struct subnet *subnet, const struct port *port)
{
    for (size_t i = 0; i < port->address_count; i++)
        if (port->addresses[i].has_ip && subnet_holds(subnet, &port->addresses[i].ip))
            return true;
    return false;
}

static bool matches(const struct selector *selector, const struct port *port)
{
    if (selector->kind == BY_SUBNET)
        return selector_subnet_matches(&selector->subnet, port);
    if (selector->port && selector->port != port->number)
        return false;
    if (selector->kind == BY_PCI)
        return selector->pci == pci_parse(port->pci);
    return fnmatch(selector->name, port->device, 0) == 0 ||
           fnmatch(selector->name, port_interface(port), 0) == 0;
}

bool selector_matches(const char *list, const struct port *port)
{
    char entry[ENTRY_BYTES];
    struct selector selector;
    while (list && next_entry(&list, entry))
        if (parse(entry, &selector) && matches(&selector, port))
            return true;
    return false;
}
