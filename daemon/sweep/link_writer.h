/* A sweep's links on their way to the store, in batches. It keeps only the rows that the sweep's
 * own document shows: the first page, and the links that are evidence. Main thread only. */
#pragma once

#include "sweep/protocol.h"
#include "sweep/request.h"

struct link_writer;
struct link_row;
struct store;

/* What a failed link's test said. */
struct link_writer_note {
    json_t *error; /* these two may be NULL */
    char *detail;  /* of the check that it missed */
    struct summary_rise errors;
    uint32_t errors_port;
};

/* The tests that gave one warning. */
struct link_writer_warning {
    uint64_t tests;
    struct pair first;
};

/* `written` is called after each batch. All of these must outlive it. NULL when out of memory. */
struct link_writer *link_writer_new(struct store *store, const char *sweep_id,
                                    const struct port_matrix *matrix,
                                    const struct sweep_request *request, void (*written)(void *arg),
                                    void *arg);

/* Only when it is idle, or has never been flushed. Takes NULL. */
void link_writer_free(struct link_writer *writer);

/* For planner_new. The detail given to planner_record is a struct report. */
struct planner_listener link_writer_listener(struct link_writer *writer);

/* The round that links are added to from now on is this planner's. */
void link_writer_follow(struct link_writer *writer, const struct planner *planner);

/* planner_take_over, for a link whose row keeps the figures, the round and the test of `row`. */
void link_writer_take_over(struct link_writer *writer, struct planner *planner,
                           const struct link *link, const struct link_row *row);

/* For when the port matrix has gained ports. */
void link_writer_renew_endpoints(struct link_writer *writer);

/* Counts the test's warnings, and remembers the first error of each kind, to explain the links that
 * it leaves untested. */
void link_writer_note_report(struct link_writer *writer, struct pair ports,
                             const struct report *report);

/* Starts writing what has been added, unless a batch is under way. */
void link_writer_flush(struct link_writer *writer);
bool link_writer_is_idle(const struct link_writer *writer);

/* So much waits for the store that the sweep should wait too. */
bool link_writer_is_behind(const struct link_writer *writer);

/* Why some links are not in the history, or NULL. */
const char *link_writer_trouble(const struct link_writer *writer);

/* {host, device, port, rail}, and `switch` if that is known. Lent. */
json_t *link_writer_endpoint(const struct link_writer *writer, uint32_t port);

/* New references. The second is NULL unless the link is a failed retest. */
json_t *link_writer_first_page(const struct link_writer *writer);
json_t *link_writer_retest(const struct link_writer *writer, uint32_t index);

/* Both are lent. The note is empty unless the link is evidence. */
const struct link_writer_note *link_writer_note_of(const struct link_writer *writer,
                                                   uint32_t index);
const struct link_writer_warning *link_writer_warning(const struct link_writer *writer,
                                                      enum warning_code code);

/* How many ports are in a link that passed or failed. */
uint32_t link_writer_measured_ports(const struct link_writer *writer);

/* The summary's `loaded_latency`. A new reference. */
json_t *link_writer_loaded_latency(const struct link_writer *writer);

/* How many links went untested for a reason. */
uint64_t link_writer_untested(const struct link_writer *writer, unsigned reason);

/* The first error with this code that a test reported; zeroed when none did. Lent. */
const struct fault *link_writer_first_error(const struct link_writer *writer, enum fault_code code);
