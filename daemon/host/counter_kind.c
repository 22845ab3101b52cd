#include "host/counter_kind.h"

#include <string.h>

#include "base/text.h"

/* The first match stands. */
static const struct {
    const char *part;
    enum counter_kind kind;
} parts[] = {
    {"link_downed", COUNTER_FLAP},
    {"link_down_events", COUNTER_FLAP},
    {"carrier_down_count", COUNTER_FLAP},

    /* Damage that a switch passed on, from some other cable. */
    {"remote_physical_errors", COUNTER_LOSS},
    {"symbol_err", COUNTER_DAMAGE},
    {"port_rcv_errors", COUNTER_DAMAGE},
    {"integrity_errors", COUNTER_DAMAGE},
    {"crc", COUNTER_DAMAGE},
    {"fcs_err", COUNTER_DAMAGE},
    {"bad_fcs", COUNTER_DAMAGE},
    {"uncorrect", COUNTER_DAMAGE},

    {"seq_err", COUNTER_LOSS},
    {"out_of_seq", COUNTER_LOSS},
    {"outouf_seq", COUNTER_LOSS}, /* so ionic spells it */
    {"sequence error", COUNTER_LOSS},
    {"out of order", COUNTER_LOSS},
    {"missing_resp", COUNTER_LOSS},
    {"rx_drops", COUNTER_LOSS},
    {"outof_buf", COUNTER_LOSS},
    {"retry_excd", COUNTER_LOSS},
    {"oos_drop", COUNTER_LOSS},
    {"duplicate_request", COUNTER_LOSS},
    {"dup_req", COUNTER_LOSS},
    {"ack_timeout", COUNTER_LOSS},
    {"retrans", COUNTER_LOSS},
    {"retx_pkts", COUNTER_LOSS},
    {"retry_err", COUNTER_LOSS},
    {"retry_exceeded", COUNTER_LOSS},
    {"out_of_buffer", COUNTER_LOSS},
    {"discard", COUNTER_LOSS},
    {"overrun", COUNTER_LOSS},
    {"relay_errors", COUNTER_LOSS},
    {"constraint_errors", COUNTER_LOSS},
};

enum counter_kind counter_kind_of(const char *name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
        if (strcasestr(name, parts[i].part))
            return parts[i].kind;
    return strcmp(name, "RTO") == 0 ? COUNTER_LOSS : COUNTER_OTHER;
}

bool counter_means_errors(const char *name)
{
    enum counter_kind kind = counter_kind_of(name);
    return kind == COUNTER_LOSS || kind == COUNTER_DAMAGE;
}
