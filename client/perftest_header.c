/* What perftest prints above its table. Scripts parse it, so the labels and spacing are perftest's.
 */
#include <arpa/inet.h>
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "output.h"
#include "perftest.h"
#include "reply.h"

/* A setting that a test lacks is left out, with what stands around it. */
static const struct {
    const char *before;
    const char *key;
    const char *after;
} lines[] = {
    {" Test with events. Using ", "Test with events", "\n"},
    {" Dual-port       : ", "Dual_port", "\t\t"},
    {"Device         : ", "Device", "\n"},
    {" Number of qps   : ", "Number_of_qps", "\t\t"},
    {"Transport type : ", "Transport_type", "\n"},
    {" Connection type : ", "Connection_type", "\t\t"},
    {"Using SRQ      : ", "Using_SRQ", "\n"},
    {" PCIe relax order: ", "PCIe_relax_order", "\n"},
    {" ibv_wr* API     : ", "ibv_wr_API", "\n"},
    {" TX depth        : ", "TX_depth", "\n"},
    {" Post List       : ", "Post_List", "\n"},
    {" RX depth        : ", "RX_depth", "\n"},
    {" CQ Moderation   : ", "CQ_Moderation", "\n"},
    {" Mtu             : ", "Mtu", "[B]\n"},
    {" Link type       : ", "Link_type", "\n"},
    {" GID index       : ", "GID_index", "\n"},
    {" Max inline data : ", "Max_inline_data", "[B]\n"},
    {" Outstand reads  : ", "Outstand_reads", "\n"},
    {" rdma_cm QPs\t : ", "rdma_cm_QPs", "\n"},
    {" Data ex. method : ", "Data_ex_method", ""},
    {" \tTOS    : ", "TOS", ""},
};

#define EVENTS_PREFIX "Using_"

void perftest_print_waiting(const struct perftest *perftest)
{
    if (perftest->given[PERFTEST_OUTPUT])
        return;
    puts("\n************************************\n* Waiting for client to connect... *\n"
         "************************************");
    fflush(stdout);
}

const char *perftest_own_side(const struct perftest *perftest)
{
    return perftest->server ? "local" : "remote";
}

static void put_text(json_t *settings, const char *key, const char *text)
{
    json_object_set_new(settings, key, json_string(text));
}

static void put_switch(json_t *settings, const char *key, bool on)
{
    put_text(settings, key, on ? "ON" : "OFF");
}

static void put_number(json_t *settings, const char *key, bool shown, double number)
{
    if (shown && fabs(number) < INT32_MAX)
        json_object_set_new(settings, key, json_integer((json_int_t)number));
}

/* Its words are joined by `gap`. */
static void name_test(const struct perftest_tool *tool, const json_t *request, char gap, char *name,
                      size_t size)
{
    text_format(name, size, "%s%s%c", tool->title,
                strstr(reply_text(request, "verb", ""), "_imm") ? "_imm" : "", gap);
    if (verb_table[tool->verb].atomic)
        text_append(name, size, "%s%c",
                    reply_is(request, "verb", "cmp_swap") ? "CMP_AND_SWAP" : "FETCH_AND_ADD", gap);
    if (reply_is(request, "direction", "both"))
        text_append(name, size, "Bidirectional%c", gap);
    if (!tool->latency && reply_number(request, "batch") > 1)
        text_append(name, size, "Post%cList%c", gap, gap);
    text_append(name, size, "%s%cTest", tool->latency ? "Latency" : "BW", gap);
}

static bool uses_gid(const struct perftest *perftest, const json_t *side)
{
    return !reply_is(side, "link_layer", "infiniband") ||
           json_is_true(reply_get(side, "grh_required")) ||
           reply_get(perftest->body, "local.gid_index");
}

/* What the first size ran with, or NULL until it has. */
static const json_t *settings_used(const json_t *test)
{
    const json_t *first = json_array_get(reply_get(test, "results"), 0);
    return reply_get(first, reply_get(first, "forward") ? "forward.settings" : "reverse.settings");
}

static bool posts_by_wr(const json_t *test, const char *device)
{
    const char *posting =
        reply_text(settings_used(test), "posting", reply_text(test, "request.posting", ""));
    if (strcmp(posting, "auto") == 0)
        return strncmp(device, "mlx5", 4) == 0 || reply_is(test, "request.transport", "srd");
    return strcmp(posting, "wr") == 0;
}

static void put_queues(json_t *settings, const struct perftest *perftest, const json_t *request)
{
    bool latency = perftest->tool->latency;
    bool both = reply_is(request, "direction", "both");
    bool posts = reply_is(request, "direction", perftest_own_direction(perftest));
    double batch = reply_number(request, "batch");
    put_number(settings, "TX_depth", both || posts, latency ? 1 : reply_number(request, "depth"));
    put_number(settings, "Post_List", !latency && batch > 1, batch);
    put_number(settings, "RX_depth", both || !posts, reply_number(request, "rx_depth"));
    put_number(settings, "CQ_Moderation", !latency, reply_number(request, "signal_every"));
}

json_t *perftest_settings(const struct perftest *perftest, const json_t *test)
{
    const char *const *given = perftest->given;
    const json_t *request = reply_get(test, "request");
    const json_t *side = reply_get(test, perftest_own_side(perftest));
    const json_t *asked = reply_get(request, perftest_own_side(perftest));
    const char *device = reply_text(side, "device", "?");
    const char *memory = reply_text(asked, "memory", "");
    bool iwarp = reply_is(side, "link_layer", "iwarp");
    bool fetches = verb_table[perftest->tool->verb].fetches;
    bool managed = reply_is(request, "connect", "cm");
    char text[128];

    json_t *settings = json_object();
    name_test(perftest->tool, request, '_', text, sizeof text);
    put_text(settings, "test", text);
    text_format(text, sizeof text, EVENTS_PREFIX "%s_comp%.0f", device,
                fmax(reply_number(asked, "completion_vector"), 0));
    if (reply_is(request, "completion", "event"))
        put_text(settings, "Test with events", text);
    put_switch(settings, "Dual_port", false);
    put_text(settings, "Device", device);
    put_number(settings, "Number_of_qps", true, reply_number(request, "qps"));
    put_text(settings, "Transport_type",
             iwarp                                 ? "IW"
             : reply_is(side, "link_layer", "efa") ? "Unknown"
                                                   : "IB");
    text_copy(text, sizeof text, reply_text(request, "transport", "?"));
    for (char *c = text; *c; c++)
        *c = (char)toupper((unsigned char)*c);
    put_text(settings, "Connection_type", text);
    put_switch(settings, "Using_SRQ", json_is_true(reply_get(request, "srq")));
    put_switch(settings, "PCIe_relax_order",
               !perftest->tool->latency && json_is_true(reply_get(request, "relaxed_ordering")));
    put_switch(settings, "ibv_wr_API", posts_by_wr(test, device));
    put_queues(settings, perftest, request);
    put_number(settings, "Mtu", true, reply_number(request, "mtu"));
    put_text(settings, "Link_type",
             iwarp || reply_is(side, "link_layer", "roce") ? "Ethernet" : "IB");
    put_number(settings, "GID_index", uses_gid(perftest, side), reply_number(side, "gid_index"));
    /* The echo has no `inline` where it differs from size to size. */
    put_number(settings, "Max_inline_data", !fetches,
               fmax(reply_number(request, "inline"), reply_number(settings_used(test), "inline")));
    put_number(settings, "Outstand_reads", fetches, reply_number(request, "outstanding_reads"));
    put_switch(settings, "rdma_cm_QPs", managed);
    if (given[PERFTEST_CUDA])
        put_number(settings, "cuda_device", true, strtod(given[PERFTEST_CUDA], NULL));
    put_switch(settings, "Use_ROCm_memory", strncmp(memory, "rocm", 4) == 0);
    put_switch(settings, "Use_MUSA_memory", false);
    put_text(settings, "Data_ex_method",
             given[PERFTEST_CM] || given[PERFTEST_CM_EXCHANGE] ? "rdma_cm" : "Ethernet");
    put_number(settings, "TOS", managed && given[PERFTEST_TOS],
               reply_number(request, "traffic_class"));
    return settings;
}

static void print_settings(const json_t *settings)
{
    for (size_t i = 0; i < ARRAY_LENGTH(lines); i++) {
        const json_t *value = json_object_get(settings, lines[i].key);
        if (!value)
            continue;
        fputs(lines[i].before, stdout);
        if (json_is_string(value))
            output_print(STYLE_PLAIN, "%s",
                         json_string_value(value) + (i == 0 ? strlen(EVENTS_PREFIX) : 0));
        else
            printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
        fputs(lines[i].after, stdout);
    }
    putchar('\n');
}

static unsigned unsigned_of(const json_t *number)
{
    return (unsigned)json_integer_value(number);
}

/* No key and no address of a buffer is published, since a reader could then write to it. */
static void print_addresses(const char *label, const json_t *side, double qps, bool with_gid)
{
    const json_t *numbers = reply_get(side, "qp_numbers");
    struct in6_addr gid;
    with_gid = with_gid && inet_pton(AF_INET6, reply_text(side, "gid", ""), &gid) == 1;
    for (size_t qp = 0; qp == 0 || (qp < json_array_size(numbers) && (double)qp < qps); qp++) {
        printf(" %s address: LID %#04x", label, unsigned_of(reply_get(side, "lid")));
        if (json_array_get(numbers, qp))
            printf(" QPN %#06x", unsigned_of(json_array_get(numbers, qp)));
        if (reply_get(side, "first_psn"))
            printf(" PSN %#06x", unsigned_of(reply_get(side, "first_psn")));
        for (size_t i = 0; with_gid && i < sizeof gid.s6_addr; i++)
            printf("%s%02d", i ? ":" : "\n GID: ", gid.s6_addr[i]);
        putchar('\n');
    }
}

void perftest_print_header(const struct perftest *perftest, const json_t *test)
{
    const json_t *own = reply_get(test, perftest_own_side(perftest));
    const json_t *other = reply_get(test, perftest->server ? "remote" : "local");
    double qps = reply_number(test, "request.qps");
    char name[128];
    name_test(perftest->tool, reply_get(test, "request"), ' ', name, sizeof name);
    printf(PERFTEST_RULE "\n                    %s\n", name);
    json_t *settings = perftest_settings(perftest, test);
    print_settings(settings);
    json_decref(settings);
    puts(PERFTEST_RULE);
    print_addresses("local", own, qps, uses_gid(perftest, own));
    print_addresses("remote", other, qps, uses_gid(perftest, own));
    puts(PERFTEST_RULE);
}
