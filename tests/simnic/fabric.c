/* Joining the fabric, and the books kept there: calls and live objects. */
#include "nic.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct place here;
static int attach_error;

/* The kernel drops the lock with the process, which is how the harness tells who is alive.
 * Numbers rotate, so that a stale queue pair number does not reach the next process. */
static int claim_process_number(int fd)
{
    for (unsigned i = 0; i < MAX_PROCESSES; i++) {
        here.process = here.host->next_process++ % MAX_PROCESSES;
        struct flock lock = {.l_type = F_WRLCK,
                             .l_start = (off_t)here.host_index * MAX_PROCESSES + here.process,
                             .l_len = 1};
        if (fcntl(fd, F_OFD_SETLK, &lock) != 0)
            continue;
        for (unsigned object = 0; object < OBJ_COUNT; object++)
            here.host->objects[here.process][object] = 0;
        here.host->pids[here.process] = (uint64_t)getpid();
        return 0;
    }
    return EUSERS;
}

static int map_fabric(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || status.st_size != sizeof(struct fabric))
        return EPROTO;
    void *map = mmap(NULL, sizeof(struct fabric), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (map == MAP_FAILED)
        return errno;
    madvise(map, sizeof(struct fabric), MADV_RANDOM);
    here.fabric = map;
    if (here.host_index >= here.fabric->host_count)
        return ENXIO;
    here.host = &here.fabric->hosts[here.host_index];
    return claim_process_number(fd);
}

static int join(void)
{
    const char *directory = getenv("SIMNIC_FABRIC");
    const char *host = getenv("SIMNIC_HOST");
    const char *instant = getenv("SIMNIC_INSTANT");
    if (!directory || !host)
        return EINVAL;
    if (strlen(directory) >= sizeof(here.directory))
        return ENAMETOOLONG;
    snprintf(here.directory, sizeof(here.directory), "%s", directory);
    here.host_index = (unsigned)strtoul(host, NULL, 10);
    here.instant = instant && strcmp(instant, "1") == 0;
    snprintf(here.sysfs, sizeof(here.sysfs), "%s/%u/sys", here.directory, here.host_index);

    char path[128];
    snprintf(path, sizeof(path), "%s/fabric", here.directory);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return errno;
    int error = map_fabric(fd);
    if (error)
        close(fd);
    return error;
}

static void attach(void)
{
    attach_error = join();
    if (attach_error)
        fprintf(stderr, "simnic: cannot join the fabric of SIMNIC_FABRIC as SIMNIC_HOST: %s\n",
                strerror(attach_error));
}

int fabric_attach(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach);
    return attach_error;
}

int fabric_call(enum call call)
{
    struct call_record *record = &here.host->calls[call];
    uint64_t occurrence = ++record->count;
    if (record->delay_ns) {
        struct timespec delay = nic_timespec(record->delay_ns);
        nanosleep(&delay, NULL);
    }
    if (occurrence >= record->fail_until || occurrence < record->fail_from)
        return 0;
    record->failed++;
    return nic_error((int)record->fail_errno);
}

void fabric_count(enum object object, int64_t change)
{
    here.host->objects[here.process][object] += (uint64_t)change;
}

uint64_t fabric_counted(enum object object)
{
    return here.host->objects[here.process][object];
}

struct port *fabric_port(unsigned lid)
{
    if (lid == 0 || lid > here.fabric->host_count * MAX_PORTS)
        return NULL;
    struct port *port = &here.fabric->ports[lid - 1];
    return port->guid ? port : NULL;
}

unsigned fabric_lid(const struct port *port)
{
    return (unsigned)(port - here.fabric->ports) + 1;
}

bool fabric_gid_is_set(const struct gid *gid)
{
    static const uint8_t none[sizeof(gid->raw)];
    return memcmp(gid->raw, none, sizeof(none)) != 0;
}
