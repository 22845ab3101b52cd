#include "gpus.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ADDRESS_CHARACTERS 12 /* 0000:3B:00.0 */
#define MAX_ALLOCATIONS 64
#define MISALIGNMENT 512
#define NEIGHBOURS_BYTE 0x5a

struct allocation {
    uint64_t start; /* 0 for a free slot */
    size_t bytes;
    uint64_t zeroed_start;
    size_t zeroed_bytes;
    uint8_t *neighbours; /* what precedes it in its dma-buf */
    size_t neighbours_bytes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocation allocations[MAX_ALLOCATIONS];
static int held;

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

int gpus_count(void)
{
    return (int)(strlen(setting("STANDIN_GPUS")) + 1) / (ADDRESS_CHARACTERS + 1);
}

void gpus_bus_id(char *id, int size, int ordinal)
{
    snprintf(id, (size_t)size, "%.*s", ADDRESS_CHARACTERS,
             setting("STANDIN_GPUS") + (size_t)ordinal * (ADDRESS_CHARACTERS + 1));
}

bool gpus_fail(const char *call)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", setting("STANDIN_STATE"), call);
    return access(path, F_OK) == 0;
}

void gpus_hold(int change)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/held", setting("STANDIN_STATE"));
    pthread_mutex_lock(&lock);
    held += change;
    FILE *file = fopen(path, "we");
    if (file) {
        fprintf(file, "%d", held);
        fclose(file);
    }
    pthread_mutex_unlock(&lock);
}

/* The allocation that holds the range; a range of nothing at 0 finds a free slot. Needs the lock.
 */
static struct allocation *find(uint64_t start, size_t bytes)
{
    for (struct allocation *a = allocations; a < allocations + MAX_ALLOCATIONS; a++)
        if (start >= a->start && start + bytes <= a->start + a->bytes)
            return a;
    return NULL;
}

/* Shared, so that the simulated NIC can map it again as peer memory. */
uint64_t gpus_allocate(size_t bytes)
{
    char *range = mmap(NULL, bytes + MISALIGNMENT, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (range == MAP_FAILED)
        return 0;
    uint64_t address = (uintptr_t)range + MISALIGNMENT;
    pthread_mutex_lock(&lock);
    struct allocation *slot = find(0, 0);
    if (!slot)
        abort();
    *slot = (struct allocation){.start = address, .bytes = bytes};
    pthread_mutex_unlock(&lock);
    gpus_hold(+1);
    return address;
}

bool gpus_free(uint64_t address)
{
    pthread_mutex_lock(&lock);
    struct allocation *allocation = find(address, 1);
    bool valid = allocation && allocation->start == address;
    for (size_t i = 0; valid && i < allocation->neighbours_bytes; i++)
        valid = allocation->neighbours[i] == NEIGHBOURS_BYTE;
    if (valid) {
        munmap((void *)(uintptr_t)(address - MISALIGNMENT), allocation->bytes + MISALIGNMENT);
        if (allocation->neighbours)
            munmap(allocation->neighbours, allocation->neighbours_bytes);
        *allocation = (struct allocation){0};
    }
    pthread_mutex_unlock(&lock);
    gpus_hold(valid ? -1 : 0);
    return valid;
}

bool gpus_fill(uint64_t address, int value, size_t bytes)
{
    pthread_mutex_lock(&lock);
    struct allocation *allocation = find(address, bytes);
    if (allocation) {
        allocation->zeroed_start = address;
        allocation->zeroed_bytes = value == 0 ? bytes : 0;
    }
    pthread_mutex_unlock(&lock);
    return allocation;
}

static int open_dmabuf(struct allocation *allocation, size_t bytes, size_t offset, const char *name)
{
    int fd = memfd_create(name, MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)(offset + bytes)) != 0)
        abort();
    if (offset) {
        allocation->neighbours = mmap(NULL, offset, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        allocation->neighbours_bytes = offset;
        memset(allocation->neighbours, NEIGHBOURS_BYTE, offset);
    }
    return fd;
}

int gpus_export(uint64_t address, size_t bytes, size_t offset, const char *name)
{
    pthread_mutex_lock(&lock);
    struct allocation *allocation = find(address, bytes);
    bool valid = allocation && address >= allocation->zeroed_start &&
                 address + bytes <= allocation->zeroed_start + allocation->zeroed_bytes &&
                 (address | bytes) % (unsigned)getpagesize() == 0;
    int fd = valid ? open_dmabuf(allocation, bytes, offset, name) : -1;
    pthread_mutex_unlock(&lock);
    return fd;
}
