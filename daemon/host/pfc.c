#include "host/pfc.h"

#include <linux/dcbnl.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "host/port_netdev.h"
#include "rdma/sysfs.h"

enum {
    PRIORITIES = 8,
    ROCE_UDP_PORT = 4791,
    ROCE_ETHERTYPE = 0x8915,
    USUAL_DSCP = 26,
    ECN_CAPABLE = 2,
};

static void add_entry(struct pfc_settings *settings, const struct dcb_app *entry)
{
    uint8_t priority = entry->priority < PRIORITIES ? (uint8_t)(1U << entry->priority) : 0;
    bool by_type = entry->selector == IEEE_8021QAZ_APP_SEL_ETHERTYPE;
    bool by_port = entry->selector == IEEE_8021QAZ_APP_SEL_DGRAM ||
                   entry->selector == IEEE_8021QAZ_APP_SEL_ANY;
    if (entry->selector == IEEE_8021QAZ_APP_SEL_DSCP && entry->protocol < PFC_DSCP_COUNT)
        settings->of_dscp[entry->protocol] |= priority;
    else if ((by_type && entry->protocol == ROCE_ETHERTYPE) ||
             (by_port && entry->protocol == ROCE_UDP_PORT))
        settings->of_roce |= priority;
    else if (by_type && entry->protocol == 0)
        settings->of_others |= priority;
}

static int take_entry(const struct nlattr *attribute, void *settings)
{
    if (mnl_attr_get_type(attribute) == DCB_ATTR_IEEE_APP &&
        mnl_attr_get_payload_len(attribute) >= sizeof(struct dcb_app))
        add_entry(settings, mnl_attr_get_payload(attribute));
    return MNL_CB_OK;
}

int pfc_read_reply(const struct nlmsghdr *reply, void *settings)
{
    if (mnl_nlmsg_get_payload_len(reply) < sizeof(struct dcbmsg))
        return MNL_CB_ERROR;
    const struct nlattr *ieee =
        netlink_find_in_message(reply, sizeof(struct dcbmsg), DCB_ATTR_IEEE);
    const struct nlattr *pfc = netlink_find_nested(ieee, DCB_ATTR_IEEE_PFC);
    const struct nlattr *table = netlink_find_nested(ieee, DCB_ATTR_IEEE_APP_TABLE);
    struct ieee_pfc state;
    if (pfc && mnl_attr_get_payload_len(pfc) >= sizeof state) {
        memcpy(&state, mnl_attr_get_payload(pfc), sizeof state);
        ((struct pfc_settings *)settings)->lossless = state.pfc_en;
    }
    return table ? mnl_attr_parse_nested(table, take_entry, settings) : MNL_CB_OK;
}

static bool read_settings(const char *netdev, struct pfc_settings *settings)
{
    struct nlmsghdr *request = NETLINK_REQUEST(RTM_GETDCB, 0, sizeof(struct dcbmsg));
    ((struct dcbmsg *)mnl_nlmsg_get_payload(request))->cmd = DCB_CMD_IEEE_GET;
    mnl_attr_put_strz(request, DCB_ATTR_IFNAME, netdev);
    return netlink_ask_once(NETLINK_ROUTE, request, pfc_read_reply, settings);
}

static bool goes_by_dscp(const struct pfc_settings *settings)
{
    for (int dscp = 0; dscp < PFC_DSCP_COUNT; dscp++)
        if (settings->of_dscp[dscp])
            return true;
    return false;
}

/* The priorities that such packets may get. */
static unsigned priorities_of(const struct pfc_settings *settings, uint8_t traffic_class,
                              int service_level)
{
    static const unsigned of_tos_bits[] = {0, 2, 6, 4}; /* as the kernel maps them */
    unsigned dscp = traffic_class >> 2;
    /* Broadcom's firmware gives unmarked RoCE its entry's priority. */
    unsigned priorities = traffic_class == 0 ? settings->of_roce : 0;
    /* mlx5 takes the service level; irdma and the connection manager take the TOS. */
    if (!goes_by_dscp(settings))
        return priorities | 1U << (service_level & (PRIORITIES - 1)) |
               (traffic_class ? 1U << of_tos_bits[traffic_class >> 3 & 3] : 0);
    if (settings->of_dscp[dscp])
        return priorities | settings->of_dscp[dscp];
    return priorities | settings->of_others | 1U << (dscp >> 3);
}

static void advise(const struct pfc_settings *settings, char *out, size_t size)
{
    if (!goes_by_dscp(settings)) {
        text_append(out, size, "; it maps no DSCP to a priority, so try service_level %d",
                    __builtin_ctz(settings->lossless));
        return;
    }
    for (int i = -1; i < PFC_DSCP_COUNT; i++) {
        int dscp = i < 0 ? USUAL_DSCP : i;
        if (settings->of_dscp[dscp] & settings->lossless) {
            text_append(out, size, "; traffic_class %d (DSCP %d) would", dscp << 2 | ECN_CAPABLE,
                        dscp);
            return;
        }
    }
}

bool pfc_misses(const struct pfc_settings *settings, uint8_t traffic_class, int service_level,
                char *out, size_t size)
{
    if (!settings->lossless ||
        priorities_of(settings, traffic_class, service_level) & settings->lossless)
        return false;
    text_copy(out, size, "has PFC only on priority");
    for (int priority = 0, count = 0; priority < PRIORITIES; priority++)
        if (settings->lossless >> priority & 1)
            text_append(out, size, "%s %d", count++ ? " and" : "", priority);
    text_append(out, size, ", which traffic_class %d with service_level %d does not get",
                traffic_class, service_level);
    advise(settings, out, size);
    return true;
}

/* NVIDIA's own driver package can overrule a queue pair's class. False when it does so by rules,
 * which leave the class unknown. */
static bool apply_forced_class(const struct counted_port *port, uint8_t *traffic_class)
{
    static const char for_all[] = "Global tclass=";
    char line[64];
    if (!sysfs_read_text(PATH_OF_DEVICE(port->device), PATH_OF("tc/%d/traffic_class", port->number),
                         line, sizeof line) ||
        !line[0])
        return true;
    if (strncmp(line, for_all, strlen(for_all)) != 0)
        return false;
    *traffic_class = (uint8_t)strtoul(line + strlen(for_all), NULL, 10);
    return true;
}

bool pfc_port_misses(const struct counted_port *port, uint8_t traffic_class, int service_level,
                     char *out, size_t size)
{
    struct netdev_members members = port_netdev_members(port->netdev);
    if (!apply_forced_class(port, &traffic_class))
        return false;
    for (size_t i = 0; i < members.count; i++) {
        struct pfc_settings settings = {0};
        char words[256];
        if (read_settings(members.names[i], &settings) &&
            pfc_misses(&settings, traffic_class, service_level, words, sizeof words)) {
            text_format(out, size, "%s %s", members.names[i], words);
            return true;
        }
    }
    return false;
}
