/* The ibv_wr_* calls. They gather a list, which ibv_wr_complete posts as ibv_post_send would, but
 * whole or not at all. */
#include "nic.h"

struct gathered {
    struct ibv_send_wr wr;
    struct ibv_sge sges[MAX_SGE];
    struct destination to;
    bool has_data;
};

struct gathering {
    uint64_t send_ops;
    bool started;
    int error;
    uint32_t count;
    struct gathered requests[]; /* one more than the queue holds, for those that overflow it */
};

static struct gathering *gathering_of(struct ibv_qp_ex *qp)
{
    return ((struct qp *)qp)->gathering;
}

static struct gathered *latest(struct ibv_qp_ex *qp)
{
    struct gathering *list = gathering_of(qp);
    if (!list->count)
        list->error = EINVAL;
    return &list->requests[list->count ? list->count - 1 : 0];
}

static struct ibv_send_wr *add(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint64_t op)
{
    struct gathering *list = gathering_of(qp);
    if (!list->started || !(list->send_ops & op))
        list->error = EINVAL;
    if (list->count > ((struct qp *)qp)->attr.cap.max_send_wr)
        list->error = ENOMEM;
    else
        list->count++;
    struct gathered *request = latest(qp);
    *request = (struct gathered){.wr = {.wr_id = qp->wr_id,
                                        .sg_list = request->sges,
                                        .opcode = opcode,
                                        .send_flags = qp->wr_flags & ~(unsigned)IBV_SEND_INLINE}};
    return &request->wr;
}

static void aim(struct ibv_send_wr *wr, uint32_t rkey, uint64_t address, __be32 immediate)
{
    wr->wr.rdma.rkey = rkey;
    wr->wr.rdma.remote_addr = address;
    wr->imm_data = immediate;
}

static void add_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
    aim(add(qp, IBV_WR_RDMA_WRITE, IBV_QP_EX_WITH_RDMA_WRITE), rkey, address, 0);
}

static void add_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, __be32 immediate)
{
    aim(add(qp, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM), rkey, address,
        immediate);
}

static void add_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
    aim(add(qp, IBV_WR_RDMA_READ, IBV_QP_EX_WITH_RDMA_READ), rkey, address, 0);
}

static void add_send(struct ibv_qp_ex *qp)
{
    add(qp, IBV_WR_SEND, IBV_QP_EX_WITH_SEND);
}

static void add_send_imm(struct ibv_qp_ex *qp, __be32 immediate)
{
    add(qp, IBV_WR_SEND_WITH_IMM, IBV_QP_EX_WITH_SEND_WITH_IMM)->imm_data = immediate;
}

static void add_cmp_swap(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, uint64_t compare,
                         uint64_t swap)
{
    struct ibv_send_wr *wr = add(qp, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP);
    wr->wr.atomic = (__typeof__(wr->wr.atomic)){address, compare, swap, rkey};
}

static void add_fetch_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, uint64_t amount)
{
    struct ibv_send_wr *wr =
        add(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD);
    wr->wr.atomic = (__typeof__(wr->wr.atomic)){address, amount, 0, rkey};
}

static void set_address(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
    latest(qp)->to = (struct destination){ah, qpn, qkey};
}

static void set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *sges)
{
    struct gathered *request = latest(qp);
    if (request->has_data || count > MAX_SGE)
        gathering_of(qp)->error = EINVAL;
    request->has_data = true;
    for (size_t i = 0; i < MIN(count, MAX_SGE); i++)
        request->sges[i] = sges[i];
    request->wr.num_sge = (int)count;
}

static void set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t address, uint32_t length)
{
    set_sge_list(qp, 1, &(struct ibv_sge){address, length, lkey});
}

/* Unlike a device, it copies the data only in ibv_wr_complete. */
static void set_inline(struct ibv_qp_ex *qp, void *data, size_t length)
{
    set_sge(qp, 0, (uintptr_t)data, (uint32_t)length);
    latest(qp)->wr.send_flags |= IBV_SEND_INLINE;
}

static void start(struct ibv_qp_ex *qp)
{
    struct gathering *list = gathering_of(qp);
    list->error = list->started ? EDEADLK : 0;
    list->started = true;
    list->count = 0;
}

static void abandon(struct ibv_qp_ex *qp)
{
    gathering_of(qp)->started = false;
}

static int complete(struct ibv_qp_ex *ibv)
{
    struct qp *qp = (struct qp *)ibv;
    struct gathering *list = qp->gathering;
    int error = list->error ? list->error : fabric_call(CALL_ibv_wr_complete);
    list->started = false;
    NIC_LOCK();
    uint32_t posted = qp->sq.posted;
    uint64_t ready_ns = send_queue_ready_time(qp);
    for (const struct gathered *request = list->requests;
         !error && request < list->requests + list->count; request++)
        error =
            request->has_data ? send_queue_add(qp, &request->wr, &request->to, ready_ns) : EINVAL;
    if (error)
        qp->sq.posted = posted;
    send_queue_ring(qp);
    return error;
}

struct ibv_qp *op_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    (void)context;
    if (here.instant || attr->comp_mask != (IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS))
        return nic_null(EOPNOTSUPP);
    struct qp *qp = (struct qp *)ibv_create_qp(attr->pd, (struct ibv_qp_init_attr *)attr);
    if (!qp)
        return NULL;
    qp->gathering =
        calloc(1, sizeof *qp->gathering + (attr->cap.max_send_wr + 1) * sizeof(struct gathered));
    if (!qp->gathering) {
        ibv_destroy_qp(&qp->ibv);
        return nic_null(ENOMEM);
    }
    qp->gathering->send_ops = attr->send_ops_flags;
    qp->ex.wr_rdma_write = add_write;
    qp->ex.wr_rdma_write_imm = add_write_imm;
    qp->ex.wr_rdma_read = add_read;
    qp->ex.wr_send = add_send;
    qp->ex.wr_send_imm = add_send_imm;
    qp->ex.wr_atomic_cmp_swp = add_cmp_swap;
    qp->ex.wr_atomic_fetch_add = add_fetch_add;
    qp->ex.wr_set_ud_addr = set_address;
    qp->ex.wr_set_sge = set_sge;
    qp->ex.wr_set_sge_list = set_sge_list;
    qp->ex.wr_set_inline_data = set_inline;
    qp->ex.wr_start = start;
    qp->ex.wr_abort = abandon;
    qp->ex.wr_complete = complete;
    return &qp->ibv;
}

EXPORT struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
    struct qp *own = (struct qp *)qp;
    return own->gathering ? &own->ex : nic_null(EOPNOTSUPP);
}
