#include "host/counter_table.h"

#include <ctype.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

/* In a name, # stands for a digit. */
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
typedef const char *const *name_list;

#define BYTE_COUNTERS_EACH 2
#define SENT_ON_PRIORITY "tx_prio#_bytes"
#define RECEIVED_ON_PRIORITY "rx_prio#_bytes"

// clang-format off
static const struct driver {
    struct byte_counters bytes[BYTE_COUNTERS_EACH];
    int64_t refresh_ns;
    const char *known_by; /* a counter that no other driver has, where `refresh_ns` is set */
    name_list counters[COUNTER_KIND_COUNT];
    name_list statistics[COUNTER_KIND_COUNT]; /* of its interface */
    name_list one_ended;                      /* more counters of loss */
} drivers[] = {
    { /* InfiniBand's standard counters, which mlx5 and recent bnxt_re have on RoCE too */
        .bytes = {{{{"port_xmit_data"}, {"port_rcv_data"}}, 4}},
        .counters = {
            /* Remote physical errors are damage that a switch passed on from another cable. */
            [COUNTER_LOSS] = NAMES("port_xmit_discards", "port_rcv_remote_physical_errors",
                "port_rcv_switch_relay_errors", "port_xmit_constraint_errors",
                "port_rcv_constraint_errors", "excessive_buffer_overrun_errors"),
            [COUNTER_DAMAGE] = NAMES("symbol_error", "port_rcv_errors",
                "local_link_integrity_errors"),
            [COUNTER_FLAP] = NAMES("link_downed"),
        },
    },
    { /* mlx5. The first bytes are listed only where an operator has turned them on. */
        .bytes = {{{{"rdma_tx_bytes"}, {"rdma_rx_bytes"}}, 1},
                  {{{"tx_vport_rdma_unicast_bytes"}, {"rx_vport_rdma_unicast_bytes"}}, 1}},
        .counters = {
            [COUNTER_LOSS] = NAMES("packet_seq_err", "out_of_sequence", "implied_nak_seq_err",
                "duplicate_request", "local_ack_timeout_err", "roce_adp_retrans",
                "roce_adp_retrans_to", "out_of_buffer", "rnr_nak_retry_err",
                "req_transport_retries_exceeded", "req_rnr_retries_exceeded"),
            [COUNTER_DAMAGE] = NAMES("rx_icrc_encapsulated"),
            [COUNTER_ECN] = NAMES("np_ecn_marked_roce_packets"),
            [COUNTER_CNP_SENT] = NAMES("np_cnp_sent"),
            [COUNTER_CNP_RECEIVED] = NAMES("rp_cnp_handled", "rp_cnp_ignored"),
        },
        .statistics = {
            [COUNTER_OTHER] = NAMES("tx_vport_rdma_unicast_bytes", "rx_vport_rdma_unicast_bytes",
                SENT_ON_PRIORITY, RECEIVED_ON_PRIORITY),
            [COUNTER_LOSS] = NAMES("rx_discards_phy", "tx_discards_phy", "rx_prio#_discards"),
            [COUNTER_DAMAGE] = NAMES("rx_crc_errors_phy", "rx_symbol_err_phy",
                "rx_pcs_symbol_err_phy"),
            [COUNTER_FLAP] = NAMES("link_down_events_phy"),
            [COUNTER_PAUSE_SENT] = NAMES("tx_prio#_pause", "tx_global_pause"),
            [COUNTER_PAUSE_RECEIVED] = NAMES("rx_prio#_pause", "rx_global_pause"),
        },
    },
    { /* bnxt_re. Broadcom's own package uses mlx5's names for many. */
        .bytes = {{{{"tx_bytes"}, {"rx_bytes"}}, 1}},
        .refresh_ns = NS_PER_S,
        .known_by = "rx_roce_discards",
        .counters = {
            [COUNTER_LOSS] = NAMES("to_retransmits", "seq_err_naks_rcvd", "oos_drop_count",
                "res_oos_drop_count", "dup_req", "missing_resp", "max_retry_exceeded",
                "rnr_naks_rcvd", "rx_out_of_buffer", "rx_roce_discards", "rx_roce_errors",
                "tx_roce_discards", "tx_roce_errors"),
            [COUNTER_ECN] = NAMES("rx_ecn_marked_pkts"),
            [COUNTER_CNP_SENT] = NAMES("tx_cnp_pkts"),
            [COUNTER_CNP_RECEIVED] = NAMES("rx_cnp_pkts"),
        },
        .statistics = {
            /* Drops in the interface's own queues, which RDMA does not pass. */
            [COUNTER_OTHER] = NAMES("rx_total_discard_pkts", "tx_total_discard_pkts"),
            [COUNTER_LOSS] = NAMES("rx_stat_discard", "tx_stat_discard"),
            [COUNTER_DAMAGE] = NAMES("rx_fcs_err_frames", "rx_pcs_symbol_err",
                "rx_fec_uncorrectable_blocks"),
            [COUNTER_FLAP] = NAMES("link_down_events"),
            [COUNTER_PAUSE_SENT] = NAMES("tx_pfc_frames", "tx_pause_frames"),
            [COUNTER_PAUSE_RECEIVED] = NAMES("rx_pfc_frames", "rx_pause_frames"),
        },
    },
    { /* irdma, over ice or i40e */
        .bytes = {{{{"ip4OutOctets", "ip6OutOctets"}, {"ip4InOctets", "ip6InOctets"}}, 1}},
        .counters = {
            [COUNTER_LOSS] = NAMES("RTO", "Nak Sequence Error", "Nak Sequence Error Implied",
                "Rcvd Out of order packets", "RNR sent", "RNR received"),
            [COUNTER_DAMAGE] = NAMES("CRC errors"),
            [COUNTER_ECN] = NAMES("RxECNMrkd"),
            [COUNTER_CNP_SENT] = NAMES("cnpSent"),
            [COUNTER_CNP_RECEIVED] = NAMES("cnpHandled", "cnpIgnored"),
        },
        .one_ended = NAMES("RetransSegs", "tcpRetransSegs", "ip#InDiscards"),
        .statistics = {
            [COUNTER_DAMAGE] = NAMES("rx_crc_errors.nic", "port.rx_crc_errors"),
            [COUNTER_PAUSE_SENT] = NAMES("tx_priority_#_xoff.nic", "link_xoff_tx.nic",
                "port.tx_priority_#_xoff_tx", "port.link_xoff_tx"),
            [COUNTER_PAUSE_RECEIVED] = NAMES("rx_priority_#_xoff.nic", "link_xoff_rx.nic",
                "port.rx_priority_#_xoff_rx", "port.link_xoff_rx"),
        },
    },
    { /* ionic, whose firmware spells the names */
        .bytes = {{{{"tx_rdma_ucast_bytes"}, {"rx_rdma_ucast_bytes"}}, 1}},
        .counters = {
            [COUNTER_LOSS] = NAMES("tx_rdma_retx_pkts", "tx_rdma_ack_timeout",
                "req_rx_pkt_seq_err", "req_rx_impl_nak_seq_err", "req_rx_dup_response",
                "req_rx_rnr_retry_err", "req_tx_retry_excd_err", "resp_rx_outouf_seq",
                "resp_rx_dup_request", "resp_rx_outof_buf", "resp_tx_pkt_seq_err",
                "resp_tx_rnr_retry_err", "rx_rdma_mtu_discard_pkts", "tx_rdma_ccl_cts_retx_pkts",
                "tx_rdma_ccl_cts_ack_timeout", "resp_rx_ccl_cts_outouf_seq"),
            [COUNTER_ECN] = NAMES("rx_rdma_ecn_pkts"),
            [COUNTER_CNP_SENT] = NAMES("tx_rdma_cnp_pkts"),
            [COUNTER_CNP_RECEIVED] = NAMES("rx_rdma_cnp_pkts"),
        },
        .statistics = {
            [COUNTER_LOSS] = NAMES("frames_rx_stomped_crc"), /* a switch passed it on */
            [COUNTER_DAMAGE] = NAMES("frames_rx_bad_fcs"),
            [COUNTER_PAUSE_SENT] = NAMES("frames_tx_pripause", "frames_tx_pause"),
            [COUNTER_PAUSE_RECEIVED] = NAMES("frames_rx_pripause", "frames_rx_pause"),
        },
    },
    { /* efa. Its bytes have bnxt_re's names. */
        .one_ended = NAMES("rx_drops", "retrans_pkts", "retrans_timeout_events",
            "unresponsive_remote_events", "impaired_remote_conn_events"),
    },
    { /* cxgb4. It counts no bytes, and these for the whole device. */
        .one_ended = NAMES("ip#RetransSegs"),
        .statistics = {
            [COUNTER_DAMAGE] = NAMES("rx_fcs_errors", "rx_symbol_errors"),
            [COUNTER_PAUSE_SENT] = NAMES("tx_pause", "tx_ppp#_frames"),
            [COUNTER_PAUSE_RECEIVED] = NAMES("rx_pause", "rx_ppp#_frames"),
        },
    },
    { /* rxe; siw has no counters. The bytes of both are their interface's. */
        .counters = {
            [COUNTER_LOSS] = NAMES("rcvd_seq_err", "out_of_seq_request", "completer_retry_err",
                "retry_exceeded_err", "rcvd_rnr_err", "send_rnr_err", "retry_rnr_exceeded_err"),
        },
    },
    { /* any Ethernet interface */
        .counters = {[COUNTER_FLAP] = NAMES(COUNTER_OF_CARRIER)},
    },
};

/* For names that the table above lacks. The first of these words that a name contains decides. */
static const struct {
    enum counter_kind kind;
    name_list words;
} guesses[] = {
    {COUNTER_OTHER, NAMES("bytes", "]: ")}, /* no count of events; one of an interface's queues */
    {COUNTER_FLAP, NAMES("link_down_events")},
    {COUNTER_DAMAGE, NAMES("symbol_err", "crc", "fcs_err", "bad_fcs", "uncorrect")},
    {COUNTER_LOSS, NAMES("seq_err", "out_of_seq", "dup_req", "ack_timeout", "retrans", "retry_err",
        "retry_exceeded", "out_of_buffer", "discard", "overrun")},
};

/* Statistics that are worth showing, though they may have no common meaning. */
static const char *const shown_words[] = {
    "pause", "xoff", "discard", "fec", "crc", "corrected_bits", "symbol_err", "fcs",
    "link_down_events", NULL,
};

/* The standard counters stop when they are full. Only old devices count bytes in 32 bits. */
static const struct {
    unsigned bits;
    name_list names;
} narrow[] = {
    {4, NAMES("local_link_integrity_errors", "excessive_buffer_overrun_errors")},
    {8, NAMES("link_error_recovery", "link_downed", "port_xmit_constraint_errors",
        "port_rcv_constraint_errors")},
    {16, NAMES("symbol_error", "port_rcv_errors", "port_rcv_remote_physical_errors",
        "port_rcv_switch_relay_errors", "port_xmit_discards", "VL15_dropped")},
    {32, NAMES("port_xmit_wait", "port_xmit_data", "port_rcv_data")},
};
// clang-format on

#define DRIVERS_END (drivers + ARRAY_LENGTH(drivers))

static bool matches(const char *pattern, const char *name)
{
    for (; *pattern; pattern++, name++)
        if (*pattern == '#' ? !isdigit((unsigned char)*name) : *pattern != *name)
            return false;
    return !*name;
}

static bool is_among(name_list patterns, const char *name)
{
    for (; patterns && *patterns; patterns++)
        if (matches(*patterns, name))
            return true;
    return false;
}

static bool holds_any(name_list words, const char *name)
{
    for (; *words; words++)
        if (strcasestr(name, *words))
            return true;
    return false;
}

enum counter_kind counter_kind_of(const char *name)
{
    for (const struct driver *driver = drivers; driver < DRIVERS_END; driver++)
        for (int kind = 0; kind < COUNTER_KIND_COUNT; kind++)
            if (is_among(driver->counters[kind], name) || is_among(driver->statistics[kind], name))
                return kind;
    if (counter_is_one_ended(name))
        return COUNTER_LOSS;
    for (size_t i = 0; i < ARRAY_LENGTH(guesses); i++)
        if (holds_any(guesses[i].words, name))
            return guesses[i].kind;
    return COUNTER_OTHER;
}

const char *counter_kind_name(enum counter_kind kind)
{
    static const char *const names[COUNTER_KIND_COUNT] = {
        [COUNTER_LOSS] = "loss",
        [COUNTER_DAMAGE] = "damage",
        [COUNTER_FLAP] = "flaps",
        [COUNTER_ECN] = "ecn",
        [COUNTER_CNP_SENT] = "cnp_sent",
        [COUNTER_CNP_RECEIVED] = "cnp_received",
        [COUNTER_PAUSE_SENT] = "pause_sent",
        [COUNTER_PAUSE_RECEIVED] = "pause_received",
    };
    return names[kind];
}

bool counter_means_errors(const char *name)
{
    enum counter_kind kind = counter_kind_of(name);
    return kind == COUNTER_LOSS || kind == COUNTER_DAMAGE;
}

bool counter_is_one_ended(const char *name)
{
    for (const struct driver *driver = drivers; driver < DRIVERS_END; driver++)
        if (is_among(driver->one_ended, name))
            return true;
    return false;
}

bool counter_tells_of_resends(const char *name)
{
    return holds_any(NAMES("seq_err", "Sequence Error"), name);
}

bool counter_is_ignored_cnps(const char *name)
{
    return is_among(NAMES("rp_cnp_ignored", "cnpIgnored"), name);
}

int counter_priority_of_bytes(const char *name, bool received)
{
    const char *pattern = received ? RECEIVED_ON_PRIORITY : SENT_ON_PRIORITY;
    int priority = matches(pattern, name) ? name[strcspn(pattern, "#")] - '0' : -1;
    return priority < COUNTER_PRIORITIES ? priority : -1;
}

bool counter_is_saturated(const char *name, uint64_t value)
{
    for (size_t i = 0; i < ARRAY_LENGTH(narrow); i++)
        if (value == (UINT64_C(1) << narrow[i].bits) - 1 && is_among(narrow[i].names, name))
            return true;
    return false;
}

bool counter_is_wanted_statistic(const char *name)
{
    for (const struct driver *driver = drivers; driver < DRIVERS_END; driver++)
        for (int kind = 0; kind < COUNTER_KIND_COUNT; kind++)
            if (is_among(driver->statistics[kind], name))
                return true;
    return holds_any(shown_words, name);
}

int64_t counter_refresh_ns(const char *name)
{
    for (const struct driver *driver = drivers; driver < DRIVERS_END; driver++)
        if (driver->known_by && strcmp(driver->known_by, name) == 0)
            return driver->refresh_ns;
    return 0;
}

const struct byte_counters *counter_table_bytes(size_t index)
{
    for (const struct driver *driver = drivers; driver < DRIVERS_END; driver++)
        for (size_t i = 0; i < BYTE_COUNTERS_EACH && driver->bytes[i].unit; i++)
            if (index-- == 0)
                return &driver->bytes[i];
    return NULL;
}
