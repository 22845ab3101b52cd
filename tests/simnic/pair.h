/* Two connected queue pairs in one process, on the host's first two devices, for rules.c. */
#ifndef SIMNIC_PAIR_H
#define SIMNIC_PAIR_H

#include <infiniband/verbs.h>

enum {
    DEPTH = 8,
    BUFFER_BYTES = 256 * 1024,
    QKEY = 0x1234,
    ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                 IBV_ACCESS_REMOTE_ATOMIC,
};

struct end {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    struct ibv_qp *qp;
    struct ibv_ah *ah;
    struct ibv_mr *mr;
    uint8_t *bytes;
    struct end *peer;
};

struct pair_options {
    enum ibv_qp_type transport; /* RC unless given */
    int cqe;                    /* enough unless given */
    int srq;
    uint8_t rnr_retry;
};

/* a's buffer holds a pattern, and b's zeroes. */
extern struct end a, b;

void pair_open(struct pair_options options);
/* A cmocka teardown. */
int pair_close(void **state);

struct ibv_qp *end_create_qp(const struct end *end, enum ibv_qp_type transport,
                             uint32_t max_inline);
void end_connect(const struct end *end, struct ibv_qp *qp, uint32_t peer_qpn, uint8_t rnr_retry);

/* A signalled request between the starts of the two buffers; valid until the next one. */
struct ibv_send_wr *end_request(const struct end *end, enum ibv_wr_opcode opcode, uint32_t length);
int end_post(const struct end *end, struct ibv_send_wr *wr);
int end_post_receive(const struct end *end, uint32_t length);

/* Wait for the next completion or event, which has to be as given. */
struct ibv_wc end_expect(const struct end *end, enum ibv_wc_status status);
void end_expect_event(const struct end *end, enum ibv_event_type type);

#endif
