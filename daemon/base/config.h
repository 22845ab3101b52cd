/* The daemon's settings: an immutable, reference-counted snapshot that any thread may read. A
 * reload makes a new one, and running tests keep the one they started with. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CONFIG_DEFAULT_PORT 14791

/* `key = value` lines whose meaning belongs to a higher layer. */
struct config_entry {
    char *key;
    char *value;
    int line;
};

struct config_entries {
    struct config_entry *items;
    size_t count;
};

struct config_limits {
    int64_t tests; /* queued or running, started here or by peers */
    int64_t duration_s;
    int64_t threads;      /* of one test */
    int64_t qps;          /* of one test, per direction */
    int64_t pinned_bytes; /* of all tests together */
};

struct config {
    char *host_name; /* what results call this host; the system's name unless set */
    struct config_limits limits;
    struct config_entries defaults; /* [defaults]: request fields */
    struct config_entries rails;    /* [rails]: name = PCI addresses, devices or CIDRs */
    char *exclude_ports;            /* the same kind of list; may be NULL */
    int64_t history_max_age_s;
    int64_t history_max_bytes;
};

const struct config *config_ref(const struct config *config);
void config_unref(const struct config *config);
