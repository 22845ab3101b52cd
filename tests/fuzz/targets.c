#include "targets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"

// clang-format off
const struct fuzz_target fuzz_targets[] = {
    {"acceptance", fuzz_acceptance},
    {"address", fuzz_address},
    {"allowlist", fuzz_allowlist},
    {"authority", fuzz_authority},
    {"body", fuzz_body},
    {"cgroups", fuzz_cgroups},
    {"config", fuzz_config},
    {"counters", fuzz_counters},
    {"cpus", fuzz_cpus},
    {"dcb", fuzz_dcb},
    {"dump_fts", fuzz_topology},
    {"endpoint", fuzz_endpoint},
    {"filter", fuzz_filter},
    {"flags", fuzz_flags},
    {"host_details", fuzz_host_details},
    {"hostfile", fuzz_hostfile},
    {"limits", fuzz_limits},
    {"hostlist", fuzz_hostlist},
    {"http", fuzz_http},
    {"ibnetdiscover", fuzz_topology},
    {"lldp", fuzz_lldp},
    {"mesh_message", fuzz_mesh_message},
    {"mesh_view", fuzz_mesh_view},
    {"nldev", fuzz_nldev},
    {"node_labels", fuzz_node_labels},
    {"offer", fuzz_port_list},
    {"perftest", fuzz_perftest},
    {"plan", fuzz_topology},
    {"port_poll", fuzz_port_poll},
    {"port_record", fuzz_port_record},
    {"ports", fuzz_ports},
    {"report", fuzz_report},
    {"request", fuzz_request},
    {"result", fuzz_result},
    {"roster", fuzz_port_matrix},
    {"run_hosts", fuzz_run_hosts},
    {"signature", fuzz_signature},
    {"signed_request", fuzz_signed_request},
    {"slice_list", fuzz_slice_list},
    {"slice_watch", fuzz_slice_watch},
    {"slurm_conf", fuzz_topology},
    {"slurm_yaml", fuzz_topology},
    {"sse", fuzz_sse},
    {"sweep", fuzz_sweep},
    {"tokens", fuzz_tokens},
    {"units", fuzz_units},
    {"wire", fuzz_wire},
    {0},
};
// clang-format on

static const char *current_input;
static size_t current_size;

bool fuzz_run(const struct fuzz_target *target, const void *input, size_t size)
{
    current_input = input;
    current_size = size;
    char *text = calloc(size + 1, 1);
    FUZZ_CHECK(text);
    memcpy(text, input, size);
    bool taken = target->run(text, size);
    free(text);
    return taken;
}

void fuzz_fail(const char *condition, const char *file, int line)
{
    printf("%s:%d: %s does not hold for this input:\n%.*s\n", file, line, condition,
           (int)current_size, current_input);
    (void)fflush(stdout);
    abort();
}

bool fuzz_refused(const char *message)
{
    json_t *as_json = json_string(message);
    FUZZ_CHECK(*message && as_json);
    json_decref(as_json);
    return false;
}

void fuzz_check_same(json_t *first, json_t *second)
{
    if (!json_equal(first, second)) {
        json_t *both = json_pack("[O?, O?]", first, second);
        json_dumpf(both, stdout, JSON_SORT_KEYS);
        json_decref(both);
    }
    FUZZ_CHECK(json_equal(first, second));
    json_decref(first);
    json_decref(second);
}

const char *fuzz_file_in_memory(const char *text, char path[FUZZ_PATH_BYTES])
{
    if (!*path) {
        int fd = memfd_create("fuzz", MFD_CLOEXEC);
        FUZZ_CHECK(fd >= 0 && write(fd, text, strlen(text)) > 0);
        text_format(path, FUZZ_PATH_BYTES, "/proc/self/fd/%d", fd);
    }
    return path;
}
