/* Slurm's topology.yaml: a list of topologies, of which one is read. */
#include <string.h>
#include <strings.h>
#include <yaml.h>

#include "base/text.h"
#include "path/topology_reader_internal.h"

/* libyaml's time grows with the square of these two, and it takes some 200 bytes for each value. */
#define MAX_DEPTH 16
#define MAX_ANCHORS 256
#define MAX_VALUES (16 * TOPOLOGY_MAX_SWITCHES)

/* Best first: only a tree is meant to show the switches. */
static const struct form {
    const char *key;
    const char *list;
    const char *name;
} forms[] = {
    {"tree", "switches", "switch"},
    {"block", "blocks", "block"},
    {"ring", "rings", "ring"},
};

struct yaml_reading {
    struct topology_reader *reader;
    yaml_document_t document;
};

static bool refuse_syntax(struct topology_reader *reader, const yaml_parser_t *parser,
                          const char *text)
{
    if (parser->error == YAML_MEMORY_ERROR)
        return topology_out_of_memory(reader);
    reader->line = (int)parser->problem_mark.line + 1;
    if (parser->error == YAML_READER_ERROR)
        for (size_t i = 0; i < parser->problem_offset && text[i]; i++)
            reader->line += text[i] == '\n';
    return topology_refuse(reader, "this is not YAML: %s", parser->problem);
}

static bool has_anchor(const yaml_event_t *event)
{
    return event->type == YAML_ALIAS_EVENT ||
           (event->type == YAML_SCALAR_EVENT && event->data.scalar.anchor) ||
           (event->type == YAML_SEQUENCE_START_EVENT && event->data.sequence_start.anchor) ||
           (event->type == YAML_MAPPING_START_EVENT && event->data.mapping_start.anchor);
}

static bool check_size(struct topology_reader *reader, yaml_parser_t *parser, const char *text)
{
    int depth = 0;
    int anchors = 0;
    int documents = 0;
    for (int values = 0; values < MAX_VALUES; values++) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return refuse_syntax(reader, parser, text);
        yaml_event_type_t type = event.type;
        reader->line = (int)event.start_mark.line + 1;
        anchors += has_anchor(&event);
        yaml_event_delete(&event);
        depth += type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT;
        depth -= type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT;
        documents += type == YAML_DOCUMENT_START_EVENT;
        if (type == YAML_STREAM_END_EVENT)
            return true;
        if (documents > 1)
            return topology_refuse(reader, "a second YAML document begins here");
        if (depth > MAX_DEPTH || anchors > MAX_ANCHORS)
            return topology_refuse(reader, "the YAML has more than %d levels or %d aliases",
                                   MAX_DEPTH, MAX_ANCHORS);
    }
    return topology_refuse(reader, "the YAML has more than %d values", MAX_VALUES);
}

static yaml_node_t *node_at(struct yaml_reading *reading, int index)
{
    return yaml_document_get_node(&reading->document, index);
}

/* Goes to the node's line, and returns the reader. */
static struct topology_reader *reader_at(struct yaml_reading *reading, const yaml_node_t *node)
{
    reading->reader->line = (int)node->start_mark.line + 1;
    return reading->reader;
}

/* NULL unless the node is one value. */
static const char *text_of(const yaml_node_t *node)
{
    if (!node || node->type != YAML_SCALAR_NODE)
        return NULL;
    const char *text = (const char *)node->data.scalar.value;
    return strcmp(text, "null") == 0 || strcmp(text, "~") == 0 ? "" : text;
}

static yaml_node_t *member(struct yaml_reading *reading, const yaml_node_t *node, const char *key)
{
    if (node->type != YAML_MAPPING_NODE)
        return NULL;
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const char *name = text_of(node_at(reading, pair->key));
        if (name && strcmp(name, key) == 0)
            return node_at(reading, pair->value);
    }
    return NULL;
}

static bool read_switch(struct yaml_reading *reading, const struct form *form,
                        const yaml_node_t *node)
{
    const char *const keys[] = {form->name, "nodes", "children"};
    const char *values[ARRAY_LENGTH(keys)] = {0};
    if (!member(reading, node, form->name))
        return topology_refuse(reader_at(reading, node), "an item of `%s` needs `%s: NAME`",
                               form->list, form->name);
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = node_at(reading, pair->key);
        const char *name = text_of(key);
        size_t i = 0;
        while (i < ARRAY_LENGTH(keys) && !(name && strcmp(name, keys[i]) == 0))
            i++;
        if (i == ARRAY_LENGTH(keys) || values[i])
            return topology_refuse(reader_at(reading, key),
                                   "expected `%s`, `nodes` or `children`, each at most once",
                                   form->name);
        if (!(values[i] = text_of(node_at(reading, pair->value))))
            return topology_refuse(reader_at(reading, key),
                                   "`%s` takes one text, such as \"node[01-16,20]\"", name);
    }
    return topology_add_slurm_switch(reader_at(reading, node), values[0], values[1], values[2]);
}

/* The cluster's default if it has that form, or else the first that has. */
static const yaml_node_t *find_form(struct yaml_reading *reading, const yaml_node_t *root,
                                    const struct form *form)
{
    const yaml_node_t *first = NULL;
    for (const yaml_node_item_t *item = root->data.sequence.items.start;
         item < root->data.sequence.items.top; item++) {
        const yaml_node_t *topology = node_at(reading, *item);
        const yaml_node_t *found = member(reading, topology, form->key);
        const char *is_default = text_of(member(reading, topology, "cluster_default"));
        if (found && is_default &&
            (strcasecmp(is_default, "true") == 0 || strcasecmp(is_default, "yes") == 0))
            return found;
        first = first ? first : found;
    }
    return first;
}

static bool read_form(struct yaml_reading *reading, const struct form *form,
                      const yaml_node_t *node)
{
    const yaml_node_t *list = member(reading, node, form->list);
    if (!list || list->type != YAML_SEQUENCE_NODE)
        return topology_refuse(reader_at(reading, node), "`%s` needs a list `%s`", form->key,
                               form->list);
    for (const yaml_node_item_t *item = list->data.sequence.items.start;
         item < list->data.sequence.items.top; item++)
        if (!read_switch(reading, form, node_at(reading, *item)))
            return false;
    return true;
}

static bool read_document(struct yaml_reading *reading)
{
    const yaml_node_t *root = yaml_document_get_root_node(&reading->document);
    reading->reader->line = root ? (int)root->start_mark.line + 1 : 1;
    if (!root || root->type != YAML_SEQUENCE_NODE)
        return topology_refuse(reading->reader,
                               "topology.yaml is a list, whose items begin `- topology: NAME`");
    for (const struct form *form = forms; form < forms + ARRAY_LENGTH(forms); form++) {
        const yaml_node_t *found = find_form(reading, root, form);
        if (found)
            return read_form(reading, form, found);
    }
    return topology_refuse(reading->reader,
                           "no topology here has a `tree`, a `block` or a `ring` of hosts");
}

static bool load(struct topology_reader *reader, yaml_parser_t *parser, const char *text)
{
    struct yaml_reading reading = {.reader = reader};
    if (!yaml_parser_load(parser, &reading.document))
        return refuse_syntax(reader, parser, text);
    bool read = read_document(&reading);
    yaml_document_delete(&reading.document);
    return read;
}

static bool parse_with(bool (*pass)(struct topology_reader *, yaml_parser_t *, const char *),
                       struct topology_reader *reader, const char *text)
{
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return topology_out_of_memory(reader);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    bool passed = pass(reader, &parser, text);
    yaml_parser_delete(&parser);
    return passed;
}

bool topology_looks_like_slurm_yaml(const char *line)
{
    static const char *const starts[] = {"%YAML", "topology:", "[{", "--- #"};
    for (size_t i = 0; i < ARRAY_LENGTH(starts); i++)
        if (strncmp(line, starts[i], strlen(starts[i])) == 0)
            return true;
    return strcmp(line, "---") == 0 || strcmp(line, "-") == 0 || strcmp(line, "[") == 0 ||
           (strncmp(line, "- ", 2) == 0 && strchr(line, ':'));
}

bool topology_read_slurm_yaml(struct topology_reader *reader, const char *text)
{
    reader->whole->topology.has_kind[TOPOLOGY_KIND_SLURM_YAML] = true;
    return parse_with(check_size, reader, text) && parse_with(load, reader, text);
}
