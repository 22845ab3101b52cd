#include "rdma/transport.h"

const struct transport_traits transport_table[TRANSPORT_COUNT] = {
    [TRANSPORT_RC] = {"rc", IBV_QPT_RC, .reliable = true, .ordered = true, .ack_timeout = true,
                      .shares_receives = true, .managed = true},
    [TRANSPORT_UC] = {"uc", IBV_QPT_UC, .ordered = true},
    [TRANSPORT_UD] = {"ud", IBV_QPT_UD, .header_bytes = sizeof(struct ibv_grh), .ordered = true,
                      .datagram = true, .one_packet = true, .shares_receives = true},
    [TRANSPORT_TCP] = {"tcp", .sockets = true, .reliable = true, .ordered = true},
    [TRANSPORT_SRD] = {"srd", IBV_QPT_DRIVER, .reliable = true, .datagram = true,
                       .signals_all = true},
};

const struct transport_traits *transport_of_qp_type(enum ibv_qp_type type)
{
    enum transport transport = TRANSPORT_COUNT - 1;
    while (transport > TRANSPORT_RC && transport_table[transport].qp_type != type)
        transport--;
    return transport_of(transport);
}
