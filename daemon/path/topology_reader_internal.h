/* A topology while it is being read, and the parsers that add to it. A function that returns false
 * or TOPOLOGY_NONE has set the reader's error, unless it only tells what a text looks like. */
#pragma once

#include "path/topology_internal.h"
#include "path/topology_read.h"

#define TOPOLOGY_MAX_SWITCHES 8192
#define TOPOLOGY_MAX_CABLES 262144
#define TOPOLOGY_MAX_HOST_PORTS 131072
#define TOPOLOGY_MAX_LID 0xbfff

struct topology_reader {
    struct topology_whole *whole;
    struct topology_error *error;
    size_t text;
    int line;
    uint32_t switch_capacity;
    uint32_t cable_capacity;
    uint32_t host_port_capacity;
    size_t names_expanded; /* from Slurm's ranges */
    size_t table_bytes;
    uint32_t open_record; /* the switch whose ports ibnetdiscover is listing, or TOPOLOGY_NONE */
    bool in_other_record;
    uint32_t open_table; /* likewise for dump_fts */
};

/* topology_reader.c */

/* Both blame the current line, unless it is 0. */
bool topology_refuse(struct topology_reader *reader, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
bool topology_out_of_memory(struct topology_reader *reader);

/* Makes the line that defined the switch, or first mentioned it, the current one. */
void topology_go_to_switch(struct topology_reader *reader, uint32_t index);

/* These find a switch, or else add it. */
uint32_t topology_switch_named(struct topology_reader *reader, enum topology_source source,
                               const char *name);
uint32_t topology_switch_with_guid(struct topology_reader *reader, uint64_t guid);

void topology_define_switch(struct topology_reader *reader, uint32_t index);

/* These return the index of what they add. */
uint32_t topology_add_cable(struct topology_reader *reader, const struct topology_cable *cable);
uint32_t topology_add_host_port(struct topology_reader *reader, uint32_t leaf, const char *port);

/* Reads a number of up to 16 digits at `*at`, and moves past it. Sets no error. */
bool topology_take_number(const char **at, unsigned base, uint64_t *number);

/* topology_names.c */

/* Makes "leaf4" of an InfiniBand switch's "MF0;leaf4:MQM9701/U1", and leaves other names alone. */
void topology_clean_name(char name[TOPOLOGY_NAME_BYTES], const char *description);

/* Adds its GUID to the name of each InfiniBand switch that has none of its own. */
bool topology_make_names_unique(struct topology_reader *reader);

/* topology_tiers.c: sets every tier and parent. */
bool topology_find_tiers(struct topology_reader *reader);

/* The parsers. Those that take a line get it trimmed; those that take a text may change it. */

bool topology_looks_like_ibnetdiscover(const char *line);
bool topology_read_ibnetdiscover_line(struct topology_reader *reader, const char *line);

bool topology_looks_like_dump_fts(const char *line);
bool topology_read_dump_fts_line(struct topology_reader *reader, const char *line);
bool topology_end_dump_fts(struct topology_reader *reader);

bool topology_looks_like_slurm_conf(const char *line);
bool topology_read_slurm_conf(struct topology_reader *reader, char *text);

/* A switch or a block, with a range of `nodes` or of `children`; either may be NULL. */
bool topology_add_slurm_switch(struct topology_reader *reader, const char *name, const char *nodes,
                               const char *children);

bool topology_looks_like_slurm_yaml(const char *line);
bool topology_read_slurm_yaml(struct topology_reader *reader, const char *text);

bool topology_looks_like_plan(const char *text);
bool topology_read_plan(struct topology_reader *reader, const char *text);

/* After the last text, since hosts and uplinks may be on sheets of their own. */
bool topology_check_plan(struct topology_reader *reader);

bool topology_add_labelled_hosts(struct topology_reader *reader,
                                 const struct topology_labelled_host *hosts, size_t count);
