/* Extended completion queues, and the clock that stamps their completions. */
#include "nic.h"

enum {
    KNOWN_FIELDS = IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP
};

static uint64_t ticks(uint64_t ns)
{
    uint64_t khz = here.host->clock_khz;
    return ns / NS_PER_MS * khz + ns % NS_PER_MS * khz / NS_PER_MS;
}

static int next_poll(struct ibv_cq_ex *ex)
{
    struct cq *cq = (struct cq *)ex;
    int taken = cq_poll(cq, 1, &cq->current, &cq->current_ns);
    if (taken <= 0)
        return taken ? -taken : ENOENT;
    ex->wr_id = cq->current.wr_id;
    ex->status = cq->current.status;
    return 0;
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
    return attr->comp_mask ? EINVAL : next_poll(ex);
}

static void end_poll(struct ibv_cq_ex *ex)
{
    (void)ex;
}

#define READER(type, field)                                                                        \
    static type read_##field(struct ibv_cq_ex *ex)                                                 \
    {                                                                                              \
        return ((struct cq *)ex)->current.field;                                                   \
    }
READER(enum ibv_wc_opcode, opcode)
READER(uint32_t, vendor_err)
READER(unsigned, wc_flags)
READER(uint32_t, byte_len)
READER(__be32, imm_data)
READER(uint32_t, qp_num)
READER(uint32_t, src_qp)
READER(uint32_t, slid)
READER(uint8_t, sl)
READER(uint8_t, dlid_path_bits)

static uint64_t read_completion_ts(struct ibv_cq_ex *ex)
{
    return (ticks(((struct cq *)ex)->current_ns) - ticks(here.host->clock_wraps_ns)) & CLOCK_MASK;
}

/* As with mlx5, a field that was not asked for has no reader. */
static void set_readers(struct ibv_cq_ex *ex, uint64_t fields)
{
#define IF_ASKED(flag, reader) (ex->reader = fields & IBV_WC_EX_WITH_##flag ? (reader) : NULL)
    ex->read_opcode = read_opcode;
    ex->read_vendor_err = read_vendor_err;
    ex->read_wc_flags = read_wc_flags;
    IF_ASKED(BYTE_LEN, read_byte_len);
    IF_ASKED(IMM, read_imm_data);
    IF_ASKED(QP_NUM, read_qp_num);
    IF_ASKED(SRC_QP, read_src_qp);
    IF_ASKED(SLID, read_slid);
    IF_ASKED(SL, read_sl);
    IF_ASKED(DLID_PATH_BITS, read_dlid_path_bits);
    IF_ASKED(COMPLETION_TIMESTAMP, read_completion_ts);
#undef IF_ASKED
}

struct ibv_cq_ex *op_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
    bool stamped = attr->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
    if (here.instant || attr->wc_flags & ~(uint64_t)KNOWN_FIELDS ||
        (stamped && !here.host->clock_khz))
        return nic_null(EOPNOTSUPP);
    struct cq *cq = (struct cq *)ibv_create_cq(context, (int)attr->cqe, attr->cq_context,
                                               attr->channel, (int)attr->comp_vector);
    if (!cq)
        return NULL;
    if (stamped && !(cq->stamps_ns = calloc((size_t)cq->mask + 1, sizeof(*cq->stamps_ns)))) {
        ibv_destroy_cq(&cq->ibv);
        return nic_null(ENOMEM);
    }
    cq->ex.start_poll = start_poll;
    cq->ex.next_poll = next_poll;
    cq->ex.end_poll = end_poll;
    set_readers(&cq->ex, attr->wc_flags);
    return &cq->ex;
}
