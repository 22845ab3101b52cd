/* The fuzz targets: one for each parser. libFuzzer drives them in `./dev fuzz`, and a seeded
 * mutator in the unit tests. A target's first inputs are in seeds/NAME.txt, each ended by a `%%`
 * line. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

/* `text` is the target's to change, and has a NUL after its `size` bytes. Returns whether the
 * parser took it. */
typedef bool fuzz_fn(char *text, size_t size);

struct fuzz_target {
    const char *name;
    fuzz_fn *run;
};

/* Ends with one that has no name. */
extern const struct fuzz_target fuzz_targets[];

/* Runs a target on a copy of exactly the input's size, so that ASan sees a read past its end. */
bool fuzz_run(const struct fuzz_target *target, const void *input, size_t size);

/* Unless `condition` holds, prints it with the input and aborts. */
#define FUZZ_CHECK(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

/* Checks that a refusal says something, in text that can go into JSON. Returns false. */
bool fuzz_refused(const char *message);

/* Checks that the two are equal, and releases both. */
void fuzz_check_same(json_t *first, json_t *second);

/* Unless `path` is filled in already, makes a file that lasts as long as the process. */
#define FUZZ_PATH_BYTES 32
const char *fuzz_file_in_memory(const char *text, char path[FUZZ_PATH_BYTES]);

fuzz_fn fuzz_units, fuzz_hostlist, fuzz_hostfile, fuzz_address, fuzz_allowlist, fuzz_ports;
fuzz_fn fuzz_cgroups;
fuzz_fn fuzz_counters, fuzz_dcb, fuzz_nldev, fuzz_lldp;
fuzz_fn fuzz_cpus;
fuzz_fn fuzz_topology;
fuzz_fn fuzz_slice_list, fuzz_slice_watch, fuzz_node_labels;
fuzz_fn fuzz_tokens, fuzz_authority, fuzz_config;
fuzz_fn fuzz_http, fuzz_body, fuzz_request, fuzz_sweep, fuzz_filter;
fuzz_fn fuzz_acceptance, fuzz_host_details;
fuzz_fn fuzz_signature, fuzz_signed_request, fuzz_port_list, fuzz_endpoint, fuzz_wire;
fuzz_fn fuzz_port_matrix, fuzz_run_hosts, fuzz_report;
fuzz_fn fuzz_port_poll, fuzz_port_record, fuzz_mesh_message, fuzz_mesh_view;
fuzz_fn fuzz_flags, fuzz_limits, fuzz_perftest, fuzz_sse, fuzz_result;
