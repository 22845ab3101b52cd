/* rdmabench accept */
#include <stdlib.h>
#include <string.h>

#include "accept.h"
#include "accept/fields.h"
#include "base/textfile.h"
#include "coordinator.h"
#include "limits_file.h"
#include "names.h"
#include "output.h"
#include "reply.h"
#include "topology_files.h"

#define MAX_LIMITS_BYTES ((size_t)1 << 20)

/* A flag wins over the file. */
static bool read_limits(struct invocation *invocation)
{
    const char *path = invocation_flag(invocation, "limits");
    if (!path)
        return true;
    if (json_array_size(invocation_flags(invocation, "limits")) > 1)
        return output_error("--limits takes one file");
    char error[1024];
    char *text = textfile_read_export(path, MAX_LIMITS_BYTES, error, sizeof error);
    json_t *limits = text ? limits_file_parse(text, error, sizeof error) : NULL;
    free(text);
    if (!limits)
        return output_error("%s: %s", path, error);
    json_object_update(limits, reply_get(invocation->body, "limits"));
    return json_object_set_new(invocation->body, "limits", limits) == 0;
}

static bool read_baseline(struct invocation *invocation)
{
    const char *name = invocation_flag(invocation, "baseline");
    if (!name)
        return true;
    if (!reply_names_file(name))
        return fields_put(accept_fields, invocation->body, "baseline", name);
    json_t *saved = reply_load(name);
    bool good =
        saved && (reply_get(saved, "stages") ||
                  output_error("%s holds no acceptance; rdmabench accept --json writes one", name));
    json_object_set_new(invocation->body, "baseline", saved);
    return good;
}

static bool read_test_fields(struct invocation *invocation)
{
    const json_t *settings = invocation_flags(invocation, "test");
    json_t *test = settings ? json_object() : NULL;
    json_object_set_new(invocation->body, "test", test);
    for (size_t i = 0; i < json_array_size(settings); i++) {
        const char *setting = names_at(settings, i);
        const char *equals = strchr(setting, '=');
        char key[FIELD_TEXT_BYTES];
        if (!equals)
            return output_error("--test takes NAME=VALUE, such as traffic_class=106");
        text_format(key, sizeof key, "%.*s", (int)(equals - setting), setting);
        if (!fields_put(request_fields, test, key, equals + 1))
            return output_error("out of memory");
    }
    return true;
}

static bool check_flags(const struct invocation *invocation)
{
    if (invocation_flag(invocation, "detach") && accept_files_wanted(invocation))
        return output_error("--detach does not wait for the report; give --report and --junit to "
                            "rdmabench watch or show afterwards");
    return accept_files_check(invocation);
}

static int run(struct invocation *invocation)
{
    struct hostlist hosts = {0};
    struct http http;
    int status = STATUS_USAGE;
    if (coordinator_gather_hosts(invocation, true, &hosts) && topology_files_read(invocation) &&
        read_limits(invocation) && read_baseline(invocation) && read_test_fields(invocation) &&
        check_flags(invocation)) {
        if (!coordinator_open(&http, invocation, &hosts))
            status = http_report(&http);
        else if (invocation_flag(invocation, "detach"))
            status = coordinator_detach(invocation, &http, ACCEPTANCES_PATH);
        else
            status = accept_follow(invocation, &http, NULL);
    }
    hostlist_free(&hosts);
    return status;
}

static const struct flag flags[] = {
    {REPORT_FLAG},
    {JUNIT_FLAG},
    {"limits", "FILE",
     "Read limits from lines such as min_link_ratio = 90%; a --limits.NAME flag wins over its "
     "line"},
    {"baseline", "ID|FILE", "Compare with an earlier acceptance: its id, or what --json wrote"},
    {"test", "NAME=VALUE",
     "A field of a test request that the site needs, such as traffic_class=106; give it again for "
     "another"},
    {HOSTFILE_FLAG},
    {TOPOLOGY_FLAG},
    {VIA_FLAG},
    {FLEET_TIMEOUT_FLAG},
    {"detach", NULL, "Print the acceptance's id, and do not wait for it"},
    {0},
};

const struct command command_accept = {
    "accept",
    "[HOSTS]",
    0,
    1,
    "Run every check that accepts a rack, and write its report",
    flags,
    .tables = {{accept_fields, NULL, {"hosts", "test", "topology", "baseline"}}},
    .run = run,
};
