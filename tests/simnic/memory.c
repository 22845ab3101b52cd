/* Protection domains, memory regions, and the device's access to them. */
#include "nic.h"

#include <linux/capability.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

enum {
    BUCKETS = 1024,
    KEY_SHIFT = 8 /* so that a key that is off by one finds nothing */
};

struct mr {
    struct ibv_mr ibv;
    LIST_ENTRY(mr) entry;
    uint8_t *bytes;
    uint64_t iova, pinned;
    unsigned access;
    void *mapping; /* of a dma-buf or of peer memory */
    size_t mapping_bytes;
};

static LIST_HEAD(, mr) regions[BUCKETS];
static uint32_t last_key;

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    if (device_call(context, CALL_ibv_alloc_pd))
        return NULL;
    struct pd *pd = calloc(1, sizeof(*pd));
    if (!pd)
        return NULL;
    pd->ibv.context = context;
    fabric_count(OBJ_PD, 1);
    return &pd->ibv;
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *pd)
{
    if (fabric_call(CALL_ibv_dealloc_pd))
        return errno;
    NIC_LOCK();
    if (((struct pd *)pd)->users)
        return nic_error(EBUSY);
    free(pd);
    fabric_count(OBJ_PD, -1);
    return 0;
}

static bool exempt_from_memlock(void)
{
    if (here.host->memlock_rule != MEMLOCK_AS_KERNEL)
        return here.host->memlock_rule == MEMLOCK_NEVER;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {0};
    return syscall(SYS_capget, &header, sets) == 0 && sets[0].effective & (1U << CAP_IPC_LOCK);
}

static bool may_pin(uint64_t bytes)
{
    struct rlimit limit;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return !bytes || fabric_counted(OBJ_PINNED_BYTES) + bytes <= limit.rlim_cur ||
           exempt_from_memlock();
}

static struct ibv_mr *add_region(struct mr model)
{
    unsigned writes = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
    if (!model.ibv.length || (model.access & writes && !(model.access & IBV_ACCESS_LOCAL_WRITE)))
        return nic_null(EINVAL);
    if (model.access & IBV_ACCESS_ON_DEMAND && !here.host->rc_paging)
        return nic_null(EOPNOTSUPP);
    if (model.access & IBV_ACCESS_ON_DEMAND)
        model.pinned = 0;
    here.host->access_seen |= model.access;
    NIC_LOCK();
    struct mr *mr = may_pin(model.pinned) ? malloc(sizeof(*mr)) : NULL;
    if (!mr)
        return nic_null(ENOMEM);
    *mr = model;
    mr->ibv.context = mr->ibv.pd->context;
    mr->ibv.lkey = mr->ibv.rkey = ++last_key << KEY_SHIFT;
    LIST_INSERT_HEAD(&regions[last_key % BUCKETS], mr, entry);
    ((struct pd *)mr->ibv.pd)->users++;
    fabric_count(OBJ_MR, 1);
    fabric_count(OBJ_PINNED_BYTES, (int64_t)mr->pinned);
    return &mr->ibv;
}

static bool is_a_gpus(void *address)
{
    uint8_t byte;
    struct iovec to = {&byte, 1};
    struct iovec from = {address, 1};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 && errno == EFAULT;
}

/* A shared mapping that the CPU may not touch stands for a GPU's memory. It can be registered
 * where sysfs lists memory peers, as it does once nvidia_peermem is loaded. */
static struct ibv_mr *add_peer_region(struct mr model, size_t lead)
{
    char peers[sizeof here.sysfs + 32];
    snprintf(peers, sizeof peers, "%s/kernel/mm/memory_peers", here.sysfs);
    if (access(peers, F_OK) != 0)
        return nic_null(EFAULT);
    model.mapping_bytes = model.pinned;
    model.pinned = 0;
    model.mapping = mremap(model.bytes - lead, 0, model.mapping_bytes, MREMAP_MAYMOVE);
    if (model.mapping == MAP_FAILED)
        return nic_null(EFAULT);
    mprotect(model.mapping, model.mapping_bytes, PROT_READ | PROT_WRITE);
    model.bytes = (uint8_t *)model.mapping + lead;
    struct ibv_mr *mr = add_region(model);
    if (!mr)
        munmap(model.mapping, model.mapping_bytes);
    return mr;
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                       unsigned int access)
{
    if (device_call(pd->context, CALL_ibv_reg_mr))
        return NULL;
    size_t page = (size_t)getpagesize();
    size_t lead = (uintptr_t)addr % page;
    size_t pinned = roundup(lead + length, page);
    /* An asynchronous msync does nothing but check that the range is mapped. */
    if (msync((uint8_t *)addr - lead, pinned, MS_ASYNC) != 0)
        return nic_null(EFAULT);
    struct mr model = {.ibv = {.pd = pd, .addr = addr, .length = length},
                       .bytes = addr,
                       .iova = iova,
                       .pinned = pinned,
                       .access = access};
    return is_a_gpus(addr) ? add_peer_region(model, lead) : add_region(model);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                      int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, iova, (unsigned)access);
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

/* Any descriptor that can be mapped, such as a memfd, stands for a dma-buf. */
EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
                                        uint64_t iova, int fd, int access)
{
    if (device_call(pd->context, CALL_ibv_reg_dmabuf_mr))
        return NULL;
    if ((offset ^ iova) % (unsigned)getpagesize())
        return nic_null(EINVAL);
    uint8_t *mapping = mmap(NULL, offset + length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    struct ibv_mr *mr = add_region((struct mr){.ibv = {.pd = pd, .length = length},
                                               .bytes = mapping + offset,
                                               .iova = iova,
                                               .access = (unsigned)access,
                                               .mapping = mapping,
                                               .mapping_bytes = offset + length});
    if (!mr)
        munmap(mapping, offset + length);
    return mr;
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
    if (fabric_call(CALL_ibv_dereg_mr))
        return errno;
    NIC_LOCK();
    struct mr *own = (struct mr *)mr;
    LIST_REMOVE(own, entry);
    if (own->mapping)
        munmap(own->mapping, own->mapping_bytes);
    ((struct pd *)mr->pd)->users--;
    fabric_count(OBJ_MR, -1);
    fabric_count(OBJ_PINNED_BYTES, -(int64_t)own->pinned);
    free(own);
    return 0;
}

uint8_t *memory_find(const struct ibv_pd *pd, uint32_t key, uint64_t address, uint64_t length,
                     unsigned access)
{
    struct mr *mr;
    LIST_FOREACH (mr, &regions[(key >> KEY_SHIFT) % BUCKETS], entry)
        if (mr->ibv.lkey == key)
            break;
    if (!mr || mr->ibv.pd != pd || (mr->access & access) != access)
        return NULL;
    uint64_t offset = address - mr->iova;
    if (offset > mr->ibv.length || length > mr->ibv.length - offset)
        return NULL;
    return mr->bytes + offset;
}

/* ThreadSanitizer intercepts memcpy, and would call watching a buffer a race. */
__attribute__((no_sanitize("thread", "alignment"))) void
memory_copy(uint8_t *to, const uint8_t *from, size_t length)
{
    typedef uint8_t block __attribute__((vector_size(16), aligned(1), may_alias));
    if (!length)
        return;
    size_t done = 0;
    for (; done + sizeof(block) < length; done += sizeof(block))
        *(volatile block *)(to + done) = *(const block *)(from + done);
    for (; done < length - 1; done++)
        ((volatile uint8_t *)to)[done] = from[done];
    __sync_synchronize();
    ((volatile uint8_t *)to)[done] = from[done];
}

/* Exactly one of `to` and `from` is given; the list is the other end. */
static bool transfer(const struct ibv_pd *pd, const struct ibv_sge *list, int count,
                     uint64_t offset, uint8_t *to, const uint8_t *from, uint32_t length)
{
    uint32_t done = 0;
    for (const struct ibv_sge *sge = list; sge < list + count && done < length; sge++) {
        if (offset >= sge->length) {
            offset -= sge->length;
            continue;
        }
        uint8_t *bytes =
            memory_find(pd, sge->lkey, sge->addr, sge->length, to ? 0 : IBV_ACCESS_LOCAL_WRITE);
        if (!bytes)
            return false;
        uint32_t part = (uint32_t)MIN(length - done, sge->length - offset);
        if (to)
            memory_copy(to + done, bytes + offset, part);
        else
            memory_copy(bytes + offset, from + done, part);
        done += part;
        offset = 0;
    }
    return true;
}

bool memory_gather(const struct ibv_pd *pd, const struct ibv_sge *list, int count, uint64_t offset,
                   uint8_t *to, uint32_t length)
{
    return transfer(pd, list, count, offset, to, NULL, length);
}

bool memory_scatter(const struct ibv_pd *pd, const struct ibv_sge *list, int count, uint64_t offset,
                    const uint8_t *from, uint32_t length)
{
    return transfer(pd, list, count, offset, NULL, from, length);
}

uint64_t memory_list_bytes(const struct ibv_sge *list, int count)
{
    uint64_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += list[i].length;
    return bytes;
}
