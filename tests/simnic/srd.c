/* What sets SRD apart. It is carried as RC is, once its requests have changed places, so they
 * arrive and complete in an order that nobody asked for. */
#include "nic.h"

enum {
    ACK_TIMEOUT_EXPONENT = 16,
    RETRIES = 3,
    RNR_RETRIES = 0, /* so that a send which finds no receive is seen */
};

void srd_fix_attributes(struct ibv_qp_attr *attr)
{
    attr->timeout = ACK_TIMEOUT_EXPONENT;
    attr->retry_cnt = RETRIES;
    attr->rnr_retry = RNR_RETRIES;
    attr->sq_psn = 0;
    attr->max_rd_atomic = attr->max_dest_rd_atomic = UINT8_MAX;
    attr->qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
}

/* Each place keeps its time, or a request that moved forward would slow a rated port. */
static void swap(struct wqe *one, struct wqe *other, size_t bytes)
{
    uint8_t kept[bytes];
    uint64_t ready_ns[] = {one->ready_ns, other->ready_ns};
    memcpy(kept, one, bytes);
    memmove(one, other, bytes);
    memcpy(other, kept, bytes);
    one->ready_ns = ready_ns[0];
    other->ready_ns = ready_ns[1];
}

/* The request at `next` may be under way. One that is moved back can be moved back again, so there
 * is no bound on how many overtake it. */
void srd_shuffle(struct qp *qp)
{
    struct send_queue *sq = &qp->sq;
    for (; sq->shuffled != sq->posted; sq->shuffled++) {
        int32_t places = (int32_t)(sq->shuffled - sq->next);
        if (places > 1)
            swap(qp_wqe(qp, sq->shuffled),
                 qp_wqe(qp, sq->shuffled - (uint32_t)(switches_random() % (uint32_t)places)),
                 sq->stride);
    }
}
