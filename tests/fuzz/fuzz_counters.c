/* What a port reports: the kernel's netlink replies, and the values of its counters. */
#include <stdlib.h>

#include "../unit/made_up_counters.h"
#include "base/text.h"
#include "host/counters.h"
#include "host/nldev.h"
#include "host/pfc.h"
#include "targets.h"

/* The text is its payload in hexadecimal. It gets exactly the room that it needs. */
static struct nlmsghdr *decode(const char *text, size_t size)
{
    unsigned char *bytes = calloc(MNL_NLMSG_HDRLEN + size, 1);
    FUZZ_CHECK(bytes);
    size_t length = MNL_NLMSG_HDRLEN;
    for (size_t i = 0; i + 1 < size; i += 2) {
        char pair[] = {text[i], text[i + 1], '\0'};
        bytes[length++] = (unsigned char)strtoul(pair, NULL, 16);
    }
    struct nlmsghdr *message = realloc(bytes, length);
    FUZZ_CHECK(message);
    message->nlmsg_len = (uint32_t)length;
    return message;
}

bool fuzz_nldev(char *text, size_t size)
{
    struct nlmsghdr *reply = decode(text, size);
    struct counters counters = {0};
    struct holders holders = {0};
    nldev_read_counters_reply(reply, &counters);
    if (nldev_read_domains_reply(reply, &holders) == MNL_CB_OK)
        nldev_read_queue_pairs_reply(reply, &holders);
    if (holders.first[0])
        fuzz_refused(holders.first);
    for (size_t i = 0; i < counters.count; i++)
        FUZZ_CHECK(counters_find(&counters, counters.items[i].name) == &counters.items[i]);
    bool taken = counters.count > 0 || holders.first[0];
    counters_free(&counters);
    free(reply);
    return taken;
}

bool fuzz_dcb(char *text, size_t size)
{
    struct nlmsghdr *reply = decode(text, size);
    struct pfc_settings settings = {0};
    pfc_read_reply(reply, &settings);
    free(reply);
    for (int traffic_class = 0; traffic_class <= UINT8_MAX; traffic_class += 53) {
        char words[256];
        if (pfc_misses(&settings, (uint8_t)traffic_class, 0, words, sizeof words))
            FUZZ_CHECK(!fuzz_refused(words) && settings.lossless != UINT8_MAX);
    }
    return settings.lossless;
}

bool fuzz_counters(char *text, size_t size)
{
    json_t *json = json_loadb(text, size, 0, NULL);
    struct common_counters common = made_up_common_counters(json);
    const char *name;
    const json_t *value;
    json_t *written = common_counters_to_json(&common);
    json_object_foreach (written, name, value)
        FUZZ_CHECK(json_is_null(value) || json_integer_value(value) >= 0);
    bool taken = json_is_object(json);
    json_decref(written);
    json_decref(json);
    return taken;
}
