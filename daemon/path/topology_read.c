#include "path/topology_read.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/textfile.h"
#include "path/topology_reader_internal.h"

#define LINE_BYTES 4096

/* Comments, and the warnings that InfiniBand's tools mix in with `2>&1`. */
static bool says_nothing(const char *line)
{
    return !*line || *line == '#' || strncmp(line, "ibwarn:", strlen("ibwarn:")) == 0 ||
           strncmp(line, "*** WARNING ***", strlen("*** WARNING ***")) == 0;
}

static bool looks_like_infiniband(const char *line)
{
    return topology_looks_like_ibnetdiscover(line) || topology_looks_like_dump_fts(line);
}

/* One text may hold the output of both tools, in any order and for several subnets. */
static bool read_infiniband_lines(struct topology_reader *reader, char *text)
{
    for (char *line; (line = textfile_next_line(&text));) {
        reader->line++;
        if (says_nothing(line))
            continue;
        bool in_table = reader->open_table != TOPOLOGY_NONE || topology_looks_like_dump_fts(line);
        if (!(in_table ? topology_read_dump_fts_line : topology_read_ibnetdiscover_line)(reader,
                                                                                         line))
            return false;
    }
    return true;
}

/* Copies the start of the first line that says something, and returns its number, or 0. */
static int find_first_line(const char *text, char line[LINE_BYTES])
{
    for (int number = 1; *text; number++) {
        size_t length = strcspn(text, "\r\n");
        snprintf(line, LINE_BYTES, "%.*s", (int)length, text);
        const char *trimmed = textfile_trim((char *)textfile_skip_bom(line));
        memmove(line, trimmed, strlen(trimmed) + 1);
        if (!says_nothing(line))
            return number;
        text += length;
        text += *text == '\r';
        text += *text == '\n';
    }
    return 0;
}

static bool read_text(struct topology_reader *reader, char *text)
{
    char first[LINE_BYTES];
    int first_number = find_first_line(text, first);
    if (first_number == 0)
        return topology_refuse(reader, "it is empty, or has only comments");
    if (topology_looks_like_slurm_conf(first))
        return topology_read_slurm_conf(reader, text);
    /* Before the rest, since its title may be anything. */
    if (topology_looks_like_plan(text))
        return topology_read_plan(reader, text);
    if (looks_like_infiniband(first))
        return read_infiniband_lines(reader, text) && topology_end_dump_fts(reader);
    if (topology_looks_like_slurm_yaml(first))
        return topology_read_slurm_yaml(reader, text);
    reader->line = first_number;
    return topology_refuse(
        reader,
        "\"%.60s\" does not begin the output of ibnetdiscover or dump_fts, "
        "Slurm's topology.conf or topology.yaml, or a cabling plan with a header "
        "such as host,device,switch,switch_port",
        first);
}

/* Line by line, since a large fabric's tables run to hundreds of megabytes. */
static bool read_large_file(struct topology_reader *reader, FILE *file)
{
    char line[LINE_BYTES];
    bool begun = false;
    while (fgets(line, sizeof line, file)) {
        bool is_whole = strchr(line, '\n') || feof(file);
        char first[LINE_BYTES];
        bool begins = !begun && find_first_line(line, first) > 0;
        if (!is_whole || (begins && !looks_like_infiniband(first))) {
            reader->line++;
            return topology_refuse(reader,
                                   "a file of %zu MiB or more must be the output of ibnetdiscover "
                                   "or dump_fts in UTF-8, which this line is not",
                                   TOPOLOGY_MAX_TEXT_BYTES >> 20);
        }
        begun |= begins;
        if (!read_infiniband_lines(reader, line))
            return false;
    }
    return ferror(file) ? topology_refuse(reader, "cannot be read: %s", strerror(errno))
                        : topology_end_dump_fts(reader);
}

static bool read_file(struct topology_reader *reader, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || (uint64_t)status.st_size < TOPOLOGY_MAX_TEXT_BYTES) {
        char why[sizeof reader->error->why];
        char *text = textfile_read_export(path, TOPOLOGY_MAX_TEXT_BYTES, why, sizeof why);
        bool read = text ? read_text(reader, text) : topology_refuse(reader, "%s", why);
        free(text);
        return read;
    }
    if ((uint64_t)status.st_size > TOPOLOGY_MAX_DUMP_BYTES)
        return topology_refuse(reader, "it is over %zu GiB; dump_fts -n writes far less",
                               TOPOLOGY_MAX_DUMP_BYTES >> 30);
    FILE *file = fopen(path, "re");
    if (!file)
        return topology_refuse(reader, "cannot be read: %s", strerror(errno));
    bool read = read_large_file(reader, file);
    (void)fclose(file);
    return read;
}

static bool read_copy(struct topology_reader *reader, const char *text)
{
    char *copy = strdup(text);
    bool read = copy ? read_text(reader, copy) : topology_out_of_memory(reader);
    free(copy);
    return read;
}

static bool check_switches_are_defined(struct topology_reader *reader)
{
    const struct topology *topology = &reader->whole->topology;
    for (uint32_t i = 0; i < topology->switch_count; i++) {
        const struct topology_switch *known = &topology->switches[i];
        if (reader->whole->details[i].defined || known->source == TOPOLOGY_PLAN)
            continue;
        topology_go_to_switch(reader, i);
        if (known->source == TOPOLOGY_SLURM)
            return topology_refuse(reader, "the switch %s is defined nowhere", known->name);
        if (!topology->has_kind[TOPOLOGY_KIND_IBNETDISCOVER])
            return topology_refuse(reader,
                                   "the tables of dump_fts need ibnetdiscover's output too");
        return topology_refuse(
            reader,
            "ibnetdiscover's output has no record of the switch %s, so it is cut "
            "short, or from another time or subnet",
            known->name);
    }
    reader->line = 0;
    return topology->switch_count > 0 || topology_refuse(reader, "it has no switch");
}

static bool begin(struct topology_reader *reader, struct topology_error *error)
{
    *error = (struct topology_error){0};
    *reader = (struct topology_reader){.whole = calloc(1, sizeof *reader->whole), .error = error};
    if (!reader->whole)
        return topology_out_of_memory(reader);
    reader->whole->references = 1;
    return true;
}

static const struct topology *finish(struct topology_reader *reader, bool read)
{
    if (read && topology_check_plan(reader) && check_switches_are_defined(reader) &&
        topology_make_names_unique(reader) && topology_find_tiers(reader))
        return &reader->whole->topology;
    topology_unref(&reader->whole->topology);
    return NULL;
}

static const struct topology *read_each(bool (*read_one)(struct topology_reader *, const char *),
                                        const char *const *items, size_t count,
                                        struct topology_error *error)
{
    struct topology_reader reader;
    if (!begin(&reader, error))
        return NULL;
    bool read = true;
    for (size_t i = 0; read && i < count; i++) {
        reader.text = i;
        reader.line = 0;
        reader.open_record = reader.open_table = TOPOLOGY_NONE;
        reader.in_other_record = false;
        read = read_one(&reader, items[i]);
    }
    return finish(&reader, read);
}

const struct topology *topology_read(const char *const *texts, size_t count,
                                     struct topology_error *error)
{
    for (size_t i = 0, bytes = 0; i < count; i++)
        if ((bytes += strlen(texts[i])) > TOPOLOGY_MAX_TEXT_BYTES) {
            *error = (struct topology_error){.text = i};
            text_format(error->why, sizeof error->why,
                        "it brings the text to over %zu MiB; name such files in the config, under "
                        "[topology]",
                        TOPOLOGY_MAX_TEXT_BYTES >> 20);
            return NULL;
        }
    return read_each(read_copy, texts, count, error);
}

const struct topology *topology_read_files(const char *const *paths, size_t count,
                                           struct topology_error *error)
{
    return read_each(read_file, paths, count, error);
}

const struct topology *topology_read_labels(const struct topology_labelled_host *hosts,
                                            size_t count, struct topology_error *error)
{
    struct topology_reader reader;
    if (!begin(&reader, error))
        return NULL;
    return finish(&reader, topology_add_labelled_hosts(&reader, hosts, count));
}
