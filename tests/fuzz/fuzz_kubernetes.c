/* What Kubernetes' API server may answer. Each is read whole and in small pieces, alike. */
#include <string.h>

#include "fleet/endpoint_slices.h"
#include "fleet/node_labels.h"
#include "targets.h"

#define SMALL_PIECE 3

static bool feed(struct json_stream stream, const char *text, size_t size, size_t piece)
{
    bool taken = true;
    for (size_t at = 0; taken && at < size; at += piece)
        taken = json_stream_add(&stream, text + at, size - at < piece ? size - at : piece);
    json_stream_clear(&stream);
    return taken ? stream.depth == 0 : fuzz_refused(stream.why);
}

static struct members *read_members(struct json_stream (*open)(struct endpoint_slices *),
                                    const char *text, size_t size, size_t piece)
{
    struct endpoint_slices slices = {0};
    char why[JSON_STREAM_WHY_BYTES];
    struct members *members = NULL;
    if (feed(open(&slices), text, size, piece) &&
        !(members = endpoint_slices_members(&slices, false, why)))
        fuzz_refused(why);
    FUZZ_CHECK(!strpbrk(slices.version, "&#/ \r\n"));
    endpoint_slices_clear(&slices);
    return members;
}

static bool check_members(struct json_stream (*open)(struct endpoint_slices *), const char *text,
                          size_t size)
{
    struct members *whole = read_members(open, text, size, size);
    struct members *pieced = read_members(open, text, size, SMALL_PIECE);
    bool taken = whole != NULL;
    FUZZ_CHECK(taken ? pieced && members_equal(whole, pieced) : !pieced);
    for (size_t i = 0; taken && i < whole->names.count; i++)
        FUZZ_CHECK(address_parse(whole->names.names[i], &(struct address){0}) &&
                   address_parse(members_address(whole, i), &(struct address){0}));
    members_unref(whole);
    members_unref(pieced);
    return taken;
}

bool fuzz_slice_list(char *text, size_t size)
{
    return check_members(endpoint_slices_list_stream, text, size);
}

bool fuzz_slice_watch(char *text, size_t size)
{
    return check_members(endpoint_slices_watch_stream, text, size);
}

bool fuzz_node_labels(char *text, size_t size)
{
    static const struct label_keys keys = {{"leaf", "spine", "core"}, 3};
    struct node_labels whole = {.keys = &keys}, pieced = {.keys = &keys};
    bool taken = feed(node_labels_list_stream(&whole), text, size, size) && whole.count > 0;
    feed(node_labels_list_stream(&pieced), text, size, SMALL_PIECE);
    FUZZ_CHECK(node_labels_equal(&whole, &pieced));
    const struct topology *topology =
        taken ? topology_read_labels(whole.nodes, whole.count, &(struct topology_error){0}) : NULL;
    for (size_t i = 0; taken && i < whole.count; i++) {
        FUZZ_CHECK(topology);
        struct topology_port port = {.hosts = {whole.nodes[i].name}};
        uint32_t leaf = topology_find_port(topology, TOPOLOGY_LABELS, &port).leaf;
        FUZZ_CHECK(leaf < topology->switch_count && topology->switches[leaf].tier == 0);
    }
    topology_unref(topology);
    node_labels_clear(&whole);
    node_labels_clear(&pieced);
    return taken;
}
