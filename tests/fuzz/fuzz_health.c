/* What the node check reads: its record of the ports, and what peers say of theirs. */
#include <stdlib.h>

#include "monitor/port_poll.h"
#include "targets.h"

bool fuzz_port_record(char *text, size_t size)
{
    static struct port_record record;
    static struct port_record again;
    json_t *json = json_loadb(text, size, 0, NULL);
    bool taken = port_record_from_json(json, &record);
    json_decref(json);
    if (!taken)
        return false;
    json_t *written = port_record_to_json(&record);
    FUZZ_CHECK(port_record_from_json(written, &again));
    fuzz_check_same(written, port_record_to_json(&again));
    port_record_merge(&again, &record);
    FUZZ_CHECK(again.count == record.count && port_record_count_lost(&again) == 0);
    return true;
}

bool fuzz_port_poll(char *text, size_t size)
{
    struct polled_host host;
    json_t *json = json_loadb(text, size, 0, NULL);
    port_poll_read_reply(json, &host);
    json_decref(json);
    FUZZ_CHECK(host.answered || host.port_count == 0);
    for (size_t i = 0; i < host.port_count; i++)
        FUZZ_CHECK(host.ports[i].rail[0] && host.ports[i].rail_index >= 0);
    free(host.ports);
    return host.answered;
}
