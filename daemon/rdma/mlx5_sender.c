#include "rdma/mlx5_sender.h"

#include <endian.h>
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <stdlib.h>
#include <string.h>

#include "rdma/mlx5.h"

/* The first orders stores to memory as the device sees them. The second orders them with stores to
 * its registers too, and empties the buffer in which the CPU combines those. */
#if defined(__x86_64__)
#define KNOWS_BARRIERS true
#define ORDER_MEMORY() __asm__ volatile("" ::: "memory")
#define FLUSH_STORES() __asm__ volatile("sfence" ::: "memory")
#elif defined(__aarch64__)
#define KNOWS_BARRIERS true
#define ORDER_MEMORY() __asm__ volatile("dmb oshst" ::: "memory")
#define FLUSH_STORES() __asm__ volatile("dsb st" ::: "memory")
#else
#define KNOWS_BARRIERS false
#define ORDER_MEMORY()
#define FLUSH_STORES()
#endif

/* The queue is a ring of blocks. A request takes whole blocks, and states its size in segments. */
enum {
    BLOCK_BYTES = MLX5_SEND_WQE_BB,
    SEGMENT_BYTES = 16,
    INDEX_MASK = 0xffff,
    CACHE_LINE = 64,
};

/* How a write or a read begins. Inline data takes the place of `data` from its key on. */
struct request {
    struct mlx5_wqe_ctrl_seg control;
    struct mlx5_wqe_raddr_seg remote;
    struct mlx5_wqe_data_seg data;
};

#define INLINE_OFFSET offsetof(struct request, data.lkey)

/* The requests that one completion stands for. */
struct span {
    uint64_t wr_id;
    uint32_t blocks;
};

/* Positions count blocks from the queue's start, and only their low bits matter. */
struct mlx5_sender {
    uint8_t *ring;
    uint32_t mask;
    uint32_t next;       /* where the next request goes */
    uint32_t oldest;     /* the first block that is not known to have completed */
    uint32_t span_start; /* after the last signalled request */
    uint32_t written;    /* since mlx5_sender_forget; it stops growing after a lap */
    uint32_t blocks;     /* these three are of the request that was last written */
    uint32_t opcode;
    __be32 qpn_and_size;
    uint32_t qpn;
    volatile __be32 *record; /* where the device reads `next` */
    uint8_t *doorbell;       /* a register of two halves, which take turns */
    uint32_t half_bytes;
    uint32_t half_offset;
    struct span spans[]; /* by their first block */
};

bool mlx5_sender_check(const struct open_port *nic, struct fault *fault)
{
    if (!mlx5_drives(nic))
        fault_set(fault, FAULT_UNSUPPORTED,
                  "posting: direct needs the mlx5 provider, which does not drive %s",
                  nic->local.device);
    else if (!KNOWS_BARRIERS)
        fault_set(fault, FAULT_UNSUPPORTED, "posting: direct needs an x86-64 or arm64 CPU");
    else if (getenv("MLX5_QP_SIGNATURE"))
        fault_set(fault, FAULT_UNSUPPORTED,
                  "posting: direct does not sign its requests, as MLX5_QP_SIGNATURE demands");
    else
        return true;
    return fault_hint(fault, "Leave posting at its default.");
}

struct mlx5_sender *mlx5_sender_new(struct ibv_qp *qp, struct fault *fault)
{
    struct mlx5dv_qp queue = {0};
    struct mlx5dv_obj object = {.qp = {qp, &queue}};
    int error = mlx5_calls_for(qp->context)->init_obj(&object, MLX5DV_OBJ_QP);
    if (error || queue.sq.stride != BLOCK_BYTES || !queue.bf.reg) {
        fault_call(fault, "mlx5dv_init_obj", error ? error : EOPNOTSUPP);
        return NULL;
    }
    /* The spare line keeps another worker's sender off this one's. */
    struct mlx5_sender *sender =
        calloc(1, sizeof *sender + queue.sq.wqe_cnt * sizeof(struct span) + CACHE_LINE);
    if (!sender) {
        fault_call(fault, "calloc", ENOMEM);
        return NULL;
    }
    sender->ring = queue.sq.buf;
    sender->mask = queue.sq.wqe_cnt - 1;
    sender->qpn = qp->qp_num;
    sender->record = &queue.dbrec[MLX5_SND_DBR];
    sender->doorbell = queue.bf.reg;
    sender->half_bytes = queue.bf.size;
    return sender;
}

static struct request *request_at(uint8_t *ring, uint32_t mask, uint32_t position)
{
    return (struct request *)(ring + (size_t)(position & mask) * BLOCK_BYTES);
}

static __be32 index_and_opcode(uint32_t position, uint32_t opcode)
{
    return htobe32((position & INDEX_MASK) << 8 | opcode);
}

static bool has_room(const struct mlx5_sender *sender, uint32_t end)
{
    return end - sender->oldest <= sender->mask + 1;
}

/* The requests, then the record, then the register, which takes the last request's first eight
 * bytes in one store. Queue pairs may share the register, and one store needs no lock. */
static void ring_doorbell(struct mlx5_sender *sender, uint32_t end)
{
    const __be32 words[] = {index_and_opcode(end - sender->blocks, sender->opcode),
                            sender->qpn_and_size};
    uint64_t value;
    memcpy(&value, words, sizeof value);
    sender->next = end;
    ORDER_MEMORY();
    *sender->record = htobe32(end & INDEX_MASK);
    FLUSH_STORES();
    __atomic_store_n((volatile uint64_t *)(sender->doorbell + sender->half_offset), value,
                     __ATOMIC_RELAXED);
    FLUSH_STORES();
    sender->half_offset ^= sender->half_bytes;
}

/* It may run past the ring's end, and goes on at its start. */
static void copy_inline(const struct mlx5_sender *sender, struct request *request,
                        const struct ibv_sge *sge)
{
    const uint8_t *from = (const uint8_t *)(uintptr_t)sge->addr;
    uint8_t *to = (uint8_t *)request + INLINE_OFFSET;
    size_t room = (size_t)(sender->ring + ((size_t)sender->mask + 1) * BLOCK_BYTES - to);
    memcpy(to, from, sge->length < room ? sge->length : room);
    if (sge->length > room)
        memcpy(sender->ring, from + room, sge->length - room);
    request->data.byte_count = htobe32(sge->length | MLX5_INLINE_SEG);
}

static bool write_request(struct mlx5_sender *sender, const struct ibv_send_wr *wr,
                          uint32_t position)
{
    const struct ibv_sge *sge = wr->sg_list;
    bool inlined = wr->send_flags & IBV_SEND_INLINE;
    bool numbered = wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    size_t bytes = inlined ? INLINE_OFFSET + sge->length : sizeof(struct request);
    sender->blocks = (uint32_t)((bytes + BLOCK_BYTES - 1) / BLOCK_BYTES);
    if (!has_room(sender, position + sender->blocks))
        return false;
    sender->opcode = wr->opcode == IBV_WR_RDMA_READ ? MLX5_OPCODE_RDMA_READ
                     : numbered                     ? MLX5_OPCODE_RDMA_WRITE_IMM
                                                    : MLX5_OPCODE_RDMA_WRITE;
    sender->qpn_and_size =
        htobe32(sender->qpn << 8 | (uint32_t)((bytes + SEGMENT_BYTES - 1) / SEGMENT_BYTES));
    struct request *request = request_at(sender->ring, sender->mask, position);
    request->control = (struct mlx5_wqe_ctrl_seg){
        .opmod_idx_opcode = index_and_opcode(position, sender->opcode),
        .qpn_ds = sender->qpn_and_size,
        .fm_ce_se = wr->send_flags & IBV_SEND_SIGNALED ? MLX5_WQE_CTRL_CQ_UPDATE : 0,
        .imm = numbered ? wr->imm_data : 0,
    };
    request->remote = (struct mlx5_wqe_raddr_seg){.raddr = htobe64(wr->wr.rdma.remote_addr),
                                                  .rkey = htobe32(wr->wr.rdma.rkey)};
    if (inlined)
        copy_inline(sender, request, sge);
    else
        request->data = (struct mlx5_wqe_data_seg){htobe32(sge->length), htobe32(sge->lkey),
                                                   htobe64(sge->addr)};
    return true;
}

int mlx5_sender_post(struct mlx5_sender *sender, const struct ibv_send_wr *list)
{
    uint32_t position = sender->next;
    uint32_t span_start = sender->span_start;
    for (const struct ibv_send_wr *wr = list; wr; wr = wr->next) {
        if (!write_request(sender, wr, position)) {
            sender->written = 0;
            return ENOMEM;
        }
        position += sender->blocks;
        if (wr->send_flags & IBV_SEND_SIGNALED) {
            sender->spans[span_start & sender->mask] =
                (struct span){wr->wr_id, position - span_start};
            span_start = position;
        }
    }
    sender->span_start = span_start;
    if (sender->written <= sender->mask)
        sender->written += position - sender->next;
    ring_doorbell(sender, position);
    return 0;
}

void mlx5_sender_forget(struct mlx5_sender *sender)
{
    sender->written = 0;
    sender->span_start = sender->next;
}

/* The cycle must have filled the ring, and go into it a whole number of times. */
bool mlx5_sender_holds(const struct mlx5_sender *sender, unsigned length)
{
    uint32_t cycle = length * sender->blocks;
    return sender->written > sender->mask && cycle <= sender->mask + 1 && !(cycle & (cycle - 1));
}

int mlx5_sender_repeat(struct mlx5_sender *sender, unsigned count)
{
    uint8_t *ring = sender->ring;
    uint32_t mask = sender->mask;
    uint32_t blocks = sender->blocks;
    uint32_t opcode = sender->opcode;
    uint32_t end = sender->next + count * blocks;
    if (!has_room(sender, end))
        return ENOMEM;
    for (uint32_t position = sender->next; position != end; position += blocks)
        request_at(ring, mask, position)->control.opmod_idx_opcode =
            index_and_opcode(position, opcode);
    ring_doorbell(sender, end);
    return 0;
}

/* A queue pair's completions come in the order of its requests. */
uint64_t mlx5_sender_complete(struct mlx5_sender *sender)
{
    const struct span *span = &sender->spans[sender->oldest & sender->mask];
    sender->oldest += span->blocks;
    return span->wr_id;
}
