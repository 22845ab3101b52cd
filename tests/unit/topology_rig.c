#include "topology_rig.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/textfile.h"
#include "source_path.h"

#define WORD_BYTES 160

const struct topology *read_texts(const char *first, const char *second)
{
    static const struct topology *topology;
    struct topology_error error;
    topology_unref(topology);
    topology = topology_read((const char *[]){first, second}, second ? 2 : 1, &error);
    if (!topology)
        fail_msg("%s\nin: %.2000s", error.why, error.text ? second : first);
    return topology;
}

const struct topology *read_text(const char *text)
{
    return read_texts(text, NULL);
}

const char *fixture(const char *name)
{
    static char *texts[2];
    static int turn;
    char path[128];
    char error[256];
    text_format(path, sizeof path, "tests/topology/%s", name);
    turn = !turn;
    free(texts[turn]);
    texts[turn] = textfile_read(source_path(path), error, sizeof error);
    if (!texts[turn])
        fail_msg("%s: %s", path, error);
    return texts[turn];
}

void assert_refused(const char *text, int line, const char *cause)
{
    struct topology_error error;
    char start[32] = "it ";
    if (line)
        text_format(start, sizeof start, "line %d: ", line);
    if (topology_read(&text, 1, &error))
        fail_msg("this is taken: %.2000s", text);
    if (strstr(error.why, start) != error.why || !strstr(error.why, cause))
        fail_msg("\"%s\" is not \"%s...%s\", for: %.2000s", error.why, start, cause, text);
}

const char *socket_of(const struct topology *topology, enum topology_source source,
                      struct topology_port port)
{
    static char text[WORD_BYTES];
    struct topology_socket socket = topology_find_port(topology, source, &port);
    if (socket.leaf == TOPOLOGY_NONE)
        return "";
    text_format(text, sizeof text, "%s:%s", topology->switches[socket.leaf].name, socket.port);
    return text;
}

static int compare_words(const void *left, const void *right)
{
    return strcmp(left, right);
}

const char *switches_of(const struct topology *topology)
{
    static char text[2048];
    char words[16][WORD_BYTES];
    assert_in_range(topology->switch_count, 1, ARRAY_LENGTH(words));
    for (uint32_t i = 0; i < topology->switch_count; i++) {
        const struct topology_switch *one = &topology->switches[i];
        text_format(words[i], WORD_BYTES, "%s@%u", one->name, one->tier);
        if (one->parent != TOPOLOGY_NONE)
            text_append(words[i], WORD_BYTES, ">%s", topology->switches[one->parent].name);
    }
    qsort(words, topology->switch_count, WORD_BYTES, compare_words);
    *text = '\0';
    for (uint32_t i = 0; i < topology->switch_count; i++)
        text_append(text, sizeof text, "%s%s", i ? " " : "", words[i]);
    return text;
}
