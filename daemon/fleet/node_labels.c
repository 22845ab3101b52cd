#include "fleet/node_labels.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define GROWTH 256
#define FAIL(why, ...) text_refuse(why, JSON_STREAM_WHY_BYTES, __VA_ARGS__)

static bool take_node(const json_t *object, void *arg, char why[JSON_STREAM_WHY_BYTES])
{
    struct node_labels *labels = arg;
    const json_t *metadata = json_object_get(object, "metadata");
    const char *name = json_string_value(json_object_get(metadata, "name"));
    if (!name || !address_is_name(name))
        return FAIL(why, "a node has no valid name");
    /* Zeroed throughout, since nodes are compared as bytes. */
    struct topology_labelled_host node = {0};
    text_copy(node.name, sizeof node.name, name);
    for (size_t i = 0; i < labels->keys->count; i++) {
        const json_t *value =
            json_object_get(json_object_get(metadata, "labels"), labels->keys->keys[i]);
        if (json_string_length(value) >= TOPOLOGY_NAME_BYTES)
            return FAIL(why, "a label of %.100s is over %d bytes", name, TOPOLOGY_NAME_BYTES - 1);
        if (json_is_string(value))
            text_copy(node.labels[i], sizeof node.labels[i], json_string_value(value));
    }
    if (!*node.labels[0])
        return true;
    if (labels->count == HOSTLIST_MAX_HOSTS)
        return FAIL(why, "more than %d nodes have the label", HOSTLIST_MAX_HOSTS);
    if (labels->count % GROWTH == 0) {
        void *grown = reallocarray(labels->nodes, labels->count + GROWTH, sizeof node);
        if (!grown)
            return FAIL(why, "out of memory");
        labels->nodes = grown;
    }
    labels->nodes[labels->count++] = node;
    return true;
}

static int compare_nodes(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct topology_labelled_host));
}

static bool take_list(const json_t *list, void *arg, char why[JSON_STREAM_WHY_BYTES])
{
    struct node_labels *labels = arg;
    if (labels->count > 0)
        qsort(labels->nodes, labels->count, sizeof *labels->nodes, compare_nodes);
    labels->whole = json_object_get(list, "items") != NULL;
    return labels->whole || FAIL(why, "it is not a list");
}

struct json_stream node_labels_list_stream(struct node_labels *labels)
{
    return (struct json_stream){take_node, take_list, .arg = labels};
}

bool node_labels_equal(const struct node_labels *one, const struct node_labels *other)
{
    return one->count == other->count &&
           (!one->count || memcmp(one->nodes, other->nodes, one->count * sizeof *one->nodes) == 0);
}

void node_labels_clear(struct node_labels *labels)
{
    free(labels->nodes);
    *labels = (struct node_labels){.keys = labels->keys};
}
