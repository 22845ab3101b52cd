#include "collective/messages.h"

// clang-format off
#define ADDRESS(member) CODEC_VALUE(struct rank_address, member)
static const struct codec_member address_members[] = {
    CODEC_BITS(struct rank_address, buffer),
    CODEC_VALUE_LIST(struct rank_address, qpns, qpn_count),
    ADDRESS(port), ADDRESS(key), ADDRESS(credits), {0},
};

static const struct codec_member peer_members[] = {
    CODEC_ONE(struct rank_peer, address, CODEC_OF(address_members)),
    CODEC_VALUE(struct rank_peer, host), CODEC_VALUE(struct rank_peer, flow_label), {0},
};

#define ORDER(member) CODEC_VALUE(struct rank_port_order, member)
static const struct codec_member port_order_members[] = {
    CODEC_LIST(struct rank_port_order, peers, peer_count, CODEC_OF(peer_members)),
    ORDER(device), ORDER(port), ORDER(ranks), ORDER(rank), ORDER(qps), {0},
};

const struct codec_member rank_order_members[] = {
    CODEC_ENUM(struct rank_order, step, RANK_STEP_COUNT), CODEC_BITS(struct rank_order, allow_peers),
    CODEC_LIST(struct rank_order, ports, port_count, CODEC_OF(port_order_members)), {0},
};

static const struct codec_member link_members[] = {
    CODEC_VALUE(struct rank_link, bytes), CODEC_VALUE(struct rank_link, busy_s), {0},
};

#define SIZE(member) CODEC_VALUE(struct rank_size, member)
static const struct codec_member size_members[] = {
    CODEC_LIST(struct rank_size, links, link_count, CODEC_OF(link_members)),
    SIZE(iterations), SIZE(elapsed_s), SIZE(waited_s), {0},
};

#define PORT(member) CODEC_VALUE(struct rank_port_status, member)
static const struct codec_member port_status_members[] = {
    CODEC_ONE(struct rank_port_status, fault, CODEC_OF(fault_members)),
    CODEC_VALUE_LIST(struct rank_port_status, failed_ranks, failed_rank_count),
    CODEC_ONE(struct rank_port_status, address, CODEC_OF(address_members)),
    CODEC_LIST(struct rank_port_status, sizes, size_count, CODEC_OF(size_members)),
    CODEC_ONE(struct rank_port_status, end, CODEC_OF(summary_end_members)),
    PORT(mtu), PORT(has_new_address), PORT(sizes_done), {0},
};

#define STATUS(member) CODEC_VALUE(struct rank_status, member)
const struct codec_member rank_status_members[] = {
    CODEC_ONE(struct rank_status, fault, CODEC_OF(fault_members)),
    CODEC_LIST(struct rank_status, ports, port_count, CODEC_OF(port_status_members)),
    STATUS(done), STATUS(holds_ports), STATUS(holder), STATUS(pause_s), {0},
};
// clang-format on

struct rank_address rank_address_for(const struct rank_address *whole,
                                     struct collective_group group, uint32_t peer)
{
    struct rank_address part = *whole;
    part.qpn_count = whole->qpn_count / collective_peer_count(group);
    if (part.qpn_count)
        part.qpns += part.qpn_count * collective_peer_index(group, peer);
    return part;
}
