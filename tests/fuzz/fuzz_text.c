/* Quantities, names and addresses. */
#include <math.h>
#include <string.h>

#include "base/address.h"
#include "base/allowlist.h"
#include "base/hostfile.h"
#include "base/text.h"
#include "base/units.h"
#include "host/inventory.h"
#include "host/selector.h"
#include "rdma/placement.h"
#include "rdma/subnet.h"
#include "targets.h"

static bool check_unit(const char *text, enum unit unit)
{
    char why[UNITS_WHY_BYTES];
    double value = 0;
    int64_t whole = 0;
    if (units_parse_integer(text, unit, 0, INT64_MAX, &whole, why))
        FUZZ_CHECK(whole >= 0);
    if (!units_parse(text, unit, &value, why))
        return fuzz_refused(why);
    FUZZ_CHECK(isfinite(value));

    char shown[UNITS_TEXT_BYTES];
    double again = 0;
    units_format(value, unit, shown);
    /* A count is shown as "1 M", which as input could be binary or decimal. */
    if (unit != UNIT_COUNT && value >= 1 && value <= 1e15)
        FUZZ_CHECK(units_parse(shown, unit, &again, why) && fabs(again / value - 1) < 0.01);
    return true;
}

bool fuzz_units(char *text, size_t size)
{
    (void)size;
    bool flag = false;
    int64_t wall_ms = 0;
    bool taken = units_parse_bool(text, &flag) || units_parse_time(text, &wall_ms);
    for (enum unit unit = UNIT_COUNT; unit <= UNIT_NS; unit++)
        taken |= check_unit(text, unit);
    return taken;
}

/* Each name stands for itself alone, and none comes twice. */
static bool check_hosts(bool (*add)(struct hostlist *, const char *), const char *text)
{
    struct hostlist list = {0};
    struct hostlist again = {0};
    bool taken = add(&list, text) || fuzz_refused(list.error);
    FUZZ_CHECK(list.count <= HOSTLIST_MAX_HOSTS);
    for (size_t i = 0; taken && i < list.count; i++) {
        FUZZ_CHECK(hostlist_find(&list, list.names[i]) == (int)i);
        FUZZ_CHECK(hostlist_add(&again, list.names[i]) && again.count == i + 1);
        FUZZ_CHECK(strcmp(again.names[i], list.names[i]) == 0);
    }
    hostlist_free(&list);
    hostlist_free(&again);
    return taken;
}

bool fuzz_hostlist(char *text, size_t size)
{
    (void)size;
    return check_hosts(hostlist_add, text);
}

bool fuzz_hostfile(char *text, size_t size)
{
    (void)size;
    return check_hosts(hostfile_read, text);
}

bool fuzz_address(char *text, size_t size)
{
    (void)size;
    struct address address;
    if (!address_parse(text, &address))
        return false;
    FUZZ_CHECK(*address.host && !strpbrk(address.host, " \t\r\n/\\?#@[]\""));
    FUZZ_CHECK(address.port >= ADDRESS_NO_PORT && address.port <= UINT16_MAX);

    char written[ADDRESS_HOST_BYTES + 16];
    struct address again;
    text_format(written, sizeof written, strchr(address.host, ':') ? "[%s]" : "%s", address.host);
    if (address.port != ADDRESS_NO_PORT)
        text_append(written, sizeof written, ":%d", address.port);
    FUZZ_CHECK(address_parse(written, &again));
    FUZZ_CHECK(strcmp(again.host, address.host) == 0 && again.port == address.port);
    return true;
}

bool fuzz_allowlist(char *text, size_t size)
{
    (void)size;
    char error[512];
    struct allowlist list = {0};
    bool taken = allowlist_add(&list, text, error, sizeof error) || fuzz_refused(error);
    for (size_t i = 0; taken && i < list.network_count; i++) {
        char ip[INET6_ADDRSTRLEN];
        FUZZ_CHECK(allowlist_has_peer(&list, address_ip_format(&list.networks[i].address, ip)));
    }
    if (taken && !strcasestr(text, "stranger"))
        FUZZ_CHECK(!allowlist_has_peer(&list, "stranger"));
    allowlist_free(&list);
    return taken;
}

/* The config's lists of ports, and the subnets in them. */
bool fuzz_ports(char *text, size_t size)
{
    (void)size;
    struct subnet subnet;
    if (subnet_parse(text, &subnet)) {
        char written[SUBNET_TEXT_BYTES];
        struct subnet again;
        subnet_format(&subnet, written);
        FUZZ_CHECK(subnet_parse(written, &again) && again.bits == subnet.bits);
        FUZZ_CHECK(IN6_ARE_ADDR_EQUAL(&again.address, &subnet.address));
    }
    char why[512];
    static const struct port port = {.device = "mlx5_0", .number = 1, .pci = "0000:1b:00.0"};
    (void)selector_matches(text, &port);
    return selector_check(text, why, sizeof why) || fuzz_refused(why);
}

/* Which CPUs this process may use differs by machine, so a list counts as taken once it is read. */
bool fuzz_cpus(char *text, size_t size)
{
    (void)size;
    struct placement placement = {0};
    struct fault fault = {0};
    if (placement_choose(&placement, text, -1, &fault))
        FUZZ_CHECK(CPU_COUNT(&placement.cpus) > 0 && !text[strspn(text, "0123456789,- ")]);
    else
        fuzz_refused(fault.detail);
    return CPU_COUNT(&placement.cpus) > 0;
}
