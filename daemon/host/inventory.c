#include "host/inventory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "host/addresses.h"
#include "host/device_stamp.h"
#include "host/port_rates.h"
#include "host/rails.h"
#include "rdma/device_job.h"
#include "rdma/sysfs.h"

/* Less than a sweep or the node check waits for a host. */
#define PATIENCE_NS (2 * NS_PER_S)
#define STALL_NS (200 * NS_PER_MS)
/* Only opening a device shows that it still opens. */
#define LONGEST_CACHED_NS (60 * NS_PER_S)
#define NVSWITCH_MARK "SMDL=SW_MNG"

/* The listed devices of the last reading, before addresses and the config were applied. */
static struct inventory *cache;
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;

struct query {
    struct device_job job;
    uint64_t cached_stamp; /* 0 when the device is to be opened in any case */
    int last_gid_index;
    bool opened;
    struct device device;
};

static const struct device *find_device(const struct inventory *inventory, const char *name)
{
    for (size_t i = 0; inventory && i < inventory->device_count; i++)
        if (strcmp(inventory->devices[i].name, name) == 0)
            return &inventory->devices[i];
    return NULL;
}

/* Adds a copy. False when out of memory. */
static bool add_device(struct inventory *inventory, const struct device *device)
{
    struct device *grown =
        reallocarray(inventory->devices, inventory->device_count + 1, sizeof *grown);
    if (!grown)
        return false;
    inventory->devices = grown;
    return device_copy(&grown[inventory->device_count++], device);
}

/* Asking the devices. */

static void run_query(struct device_job *job)
{
    struct query *query = (struct query *)job;
    query->device.stamp = device_stamp(job->device, query->last_gid_index);
    query->opened = !query->cached_stamp || query->device.stamp != query->cached_stamp;
    if (!query->opened)
        return;
    device_query(&query->device);
    /* What it found during a change must not be cached under the stamp from before it. */
    if (device_stamp(job->device, query->last_gid_index) != query->device.stamp)
        query->device.stamp = 0;
}

static void free_query(struct device_job *job)
{
    if (job)
        device_drop_ports(&((struct query *)job)->device);
    free(job);
}

/* Adds the device as the cache has it, and makes the job that brings it up to date. NULL when out
 * of memory. */
static struct device_job *add_listed_device(struct inventory *inventory, struct ibv_device *verbs)
{
    struct query *query = calloc(1, sizeof *query);
    if (!query)
        return NULL;
    char name[IBV_SYSFS_NAME_MAX];
    device_name(verbs, name);
    device_init(&query->device, name, verbs);
    query->device.opened_ns = clock_now_ns();
    pthread_mutex_lock(&cache_lock);
    const struct device *cached = find_device(cache, name);
    bool same = cached && strcmp(cached->pci, query->device.pci) == 0;
    bool added = add_device(inventory, same ? cached : &query->device);
    pthread_mutex_unlock(&cache_lock);
    if (!added) {
        free(query);
        return NULL;
    }
    struct device *device = &inventory->devices[inventory->device_count - 1];
    device->verbs = verbs;
    if (query->device.opened_ns - device->opened_ns < LONGEST_CACHED_NS)
        query->cached_stamp = device->stamp;
    for (struct port *port = device->ports; port < device->ports + device->port_count; port++)
        for (size_t i = 0; i < port->address_count; i++)
            query->last_gid_index = MAX(query->last_gid_index, port->addresses[i].gid_index);
    query->job =
        (struct device_job){inventory->verbs_list, verbs, run_query, .discard = free_query};
    return &query->job;
}

static void mark_silent(struct device *device, const char *error, const char *hint)
{
    device->silent = true;
    device->stamp = 0;
    device->excluded = EXCLUSION_NONE;
    device->hint = hint;
    text_copy(device->error, sizeof device->error, error);
}

/* `query` is NULL when it was given up. */
static void take_answer(struct device *device, struct query *query)
{
    device->awaited = !query && !device_job_is_stuck(device->verbs, clock_now_ns());
    if (device->awaited) {
        mark_silent(device, "it does not answer yet: opening or querying it is slow, or hangs",
                    "Try again in a minute. The daemon uses it again once it answers, and "
                    "reports a hang after 30 s.");
    } else if (!query) {
        mark_silent(device, "it does not answer: opening or querying it hangs",
                    "Look in the kernel log for firmware commands that time out, and reset the "
                    "NIC. The daemon uses it again once it answers.");
    } else if (query->device.error[0] && query->device.port_count == 0) {
        mark_silent(device, query->device.error, query->device.hint);
    } else if (query->opened) {
        struct device old = *device;
        *device = query->device;
        query->device = old;
        device->vpd_read = old.vpd_read;
        device->nvswitch_bridge = old.nvswitch_bridge;
        if (device->error[0] || device->excluded)
            device->stamp = 0;
    }
}

/* HGX boards manage their NVSwitches through InfiniBand ports that reach no other host. Only root
 * can read the mark; for other users such ports are known by their failing to every peer. */
static void read_vpd(struct device *device)
{
    if (device->vpd_read || device->silent || !device->pci[0] || device->port_count == 0 ||
        device->ports[0].fabric != FABRIC_INFINIBAND)
        return;
    int fd = open(PATH_OF("%s/device/vpd", device->sysfs_path), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    char data[1024];
    ssize_t length = read(fd, data, sizeof data);
    close(fd);
    device->vpd_read = true;
    device->nvswitch_bridge =
        length > 0 && memmem(data, (size_t)length, NVSWITCH_MARK, strlen(NVSWITCH_MARK));
}

static bool add_listed_devices(struct inventory *inventory)
{
    int count = 0;
    inventory->verbs_list = ibv_get_device_list(&count);
    if (!inventory->verbs_list) {
        inventory->list_error = errno;
        return true;
    }
    struct device_job **jobs = calloc((size_t)count + 1, sizeof(struct device_job *));
    bool ok = jobs != NULL;
    for (int i = 0; ok && i < count; i++) {
        jobs[i] = add_listed_device(inventory, inventory->verbs_list[i]);
        ok = jobs[i] != NULL;
    }
    if (ok)
        device_jobs_run(jobs, (size_t)count, PATIENCE_NS);
    for (int i = 0; ok && i < count; i++) {
        take_answer(&inventory->devices[i], (struct query *)jobs[i]);
        read_vpd(&inventory->devices[i]);
    }
    for (int i = 0; jobs && i < count; i++)
        free_query(jobs[i]);
    free(jobs);
    return ok;
}

/* A slower reading may replace a later one's. That is safe, since each device has its own stamp. */
static bool update_cache(const struct inventory *inventory)
{
    struct inventory *copy = calloc(1, sizeof *copy);
    bool ok = copy != NULL;
    for (size_t d = 0; ok && d < inventory->device_count; d++)
        ok = add_device(copy, &inventory->devices[d]);
    pthread_mutex_lock(&cache_lock);
    struct inventory *unused = ok ? cache : copy;
    cache = ok ? copy : cache;
    pthread_mutex_unlock(&cache_lock);
    inventory_free(unused);
    return ok;
}

/* libibverbs passes in silence over a device that has no provider or no node in /dev. */
static bool add_unlisted_devices(struct inventory *inventory)
{
    DIR *directory = opendir(PATH_OF("%s/class/infiniband", sysfs_root()));
    if (!directory)
        return true;
    bool ok = true;
    for (struct dirent *entry; ok && (entry = readdir(directory));) {
        if (entry->d_name[0] == '.' || find_device(inventory, entry->d_name))
            continue;
        struct device device;
        device_init(&device, entry->d_name, NULL);
        device_explain_unlisted(&device);
        ok = add_device(inventory, &device);
    }
    closedir(directory);
    return ok;
}

/* The host as a whole. */

static unsigned first_ifindex(const struct device *device)
{
    bool has_address = device->port_count > 0 && device->ports[0].address_count > 0;
    return has_address ? device->ports[0].addresses[0].ifindex : 0;
}

/* Software devices have no PCI address. They come last, in the order of their interfaces. */
static int compare_devices(const void *left, const void *right)
{
    const struct device *a = left;
    const struct device *b = right;
    uint64_t a_pci = (uint64_t)pci_parse(a->pci);
    uint64_t b_pci = (uint64_t)pci_parse(b->pci);
    if (a_pci != b_pci)
        return a_pci < b_pci ? -1 : 1;
    if (first_ifindex(a) != first_ifindex(b))
        return first_ifindex(a) < first_ifindex(b) ? -1 : 1;
    return strverscmp(a->name, b->name);
}

static void exclude_card(struct inventory *inventory, const char *pci)
{
    FOR_EACH_PORT (device, port, inventory)
        if (pci_same_slot(pci, device->pci))
            port->excluded = EXCLUSION_NVSWITCH_BRIDGE;
}

/* Its ports have served to keep the others on their rails. If all were excluded, so is the device.
 */
static void drop_silent_ports(struct device *device)
{
    size_t excluded = 0;
    for (size_t p = 0; p < device->port_count; p++)
        excluded += device->ports[p].excluded != EXCLUSION_NONE;
    if (excluded > 0 && excluded == device->port_count)
        device->excluded = device->ports[0].excluded;
    device_drop_ports(device);
}

static struct inventory *read_once(const struct config *config)
{
    struct inventory *inventory = calloc(1, sizeof *inventory);
    if (!inventory || !add_listed_devices(inventory) || !update_cache(inventory) ||
        !add_unlisted_devices(inventory) || !addresses_resolve(inventory)) {
        inventory_free(inventory);
        return NULL;
    }
    if (inventory->device_count > 1)
        qsort(inventory->devices, inventory->device_count, sizeof *inventory->devices,
              compare_devices);
    for (size_t d = 0; d < inventory->device_count; d++)
        if (inventory->devices[d].nvswitch_bridge)
            exclude_card(inventory, inventory->devices[d].pci);
    port_rates_correct(inventory);
    rails_assign(inventory, config);
    for (size_t d = 0; d < inventory->device_count; d++)
        if (inventory->devices[d].silent)
            drop_silent_ports(&inventory->devices[d]);
    return inventory;
}

/* Many drivers answer under the kernel's RTNL lock, which creating virtual functions may hold for
 * seconds. A reading then gives its devices up, and waits for the lock to read the addresses. By
 * its end they answer again. */
struct inventory *inventory_read(const struct config *config)
{
    int64_t start_ns = clock_now_ns();
    struct inventory *inventory = read_once(config);
    bool silent = false;
    for (size_t d = 0; inventory && d < inventory->device_count; d++)
        silent |= inventory->devices[d].silent;
    if (!silent || clock_now_ns() - start_ns < STALL_NS)
        return inventory;
    inventory_free(inventory);
    usleep(STALL_NS / NS_PER_US); /* for the calls that waited behind it */
    return read_once(config);
}

bool inventory_awaits(const struct inventory *inventory, const char *name, const char *pci)
{
    for (size_t d = 0; d < inventory->device_count; d++) {
        const struct device *device = &inventory->devices[d];
        if (device->awaited && !device->excluded && (!name || strcmp(device->name, name) == 0) &&
            (!pci || strcmp(device->pci, pci) == 0))
            return true;
    }
    return false;
}

void inventory_free(struct inventory *inventory)
{
    if (!inventory)
        return;
    for (size_t d = 0; d < inventory->device_count; d++)
        device_drop_ports(&inventory->devices[d]);
    free(inventory->devices);
    device_job_free_list(inventory->verbs_list);
    free(inventory);
}
