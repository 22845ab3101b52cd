#include "host/known_ports.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/offload.h"
#include "base/text.h"
#include "base/textfile.h"
#include "host/port_list.h"
#include "host/selector.h"
#include "rdma/sysfs.h"

#define FILE_NAME "ports.json"

struct known_ports {
    struct port_record record;
    json_t *stored; /* what the file holds; NULL until it has been read or written */
    struct offload *offload;
    json_t *noted;        /* the main thread's: "device:port" for each that has reached a host */
    atomic_bool accepted; /* since `noted` was last cleared */
};

struct reached_job {
    struct job job;
    struct known_ports *known;
    const struct config *config;
    struct port_entry port;
};

/* The file. */

/* False when there is a file that cannot be used. It is then left for an operator to look at. */
static bool load(struct known_ports *known, const char *directory, struct host_reading *reading)
{
    const char *path = PATH_OF("%s/" FILE_NAME, directory);
    char why[128] = "it is damaged, or from a later version";
    if (known->stored || (access(path, F_OK) != 0 && errno == ENOENT))
        return true;
    char *text = textfile_read(path, why, sizeof why);
    json_t *json = text ? json_loads(text, 0, NULL) : NULL;
    free(text);
    if (port_record_from_json(json, &reading->record)) {
        known->record = reading->record;
        known->stored = json;
        return true;
    }
    json_decref(json);
    text_format(reading->record_error, sizeof reading->record_error,
                "%s cannot be read (%s); `rdmabench check --accept` replaces it", path, why);
    return false;
}

/* A crash leaves the old file or the new one. Returns an errno value. */
static int replace_file(const char *directory, const json_t *json)
{
    int parent = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return errno;
    int fd = openat(parent, FILE_NAME ".new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int error = 0;
    if (fd >= 0)
        errno = ENOSPC; /* a short write sets none */
    if (fd < 0 || json_dumpfd(json, fd, JSON_INDENT(1)) != 0 || fsync(fd) != 0 ||
        renameat(parent, FILE_NAME ".new", parent, FILE_NAME) != 0 || fsync(parent) != 0)
        error = errno;
    if (fd >= 0)
        close(fd);
    close(parent);
    return error;
}

static bool save(struct known_ports *known, const char *directory, struct host_reading *reading)
{
    json_t *json = port_record_to_json(&reading->record);
    int error = ENOMEM;
    if (json)
        error = json_equal(json, known->stored) ? 0 : replace_file(directory, json);
    if (error) {
        char buffer[96];
        text_format(reading->record_error, sizeof reading->record_error,
                    "%s/" FILE_NAME " cannot be written (%s)", directory,
                    strerror_r(error, buffer, sizeof buffer));
        json_decref(json);
        return false;
    }
    json_decref(known->stored);
    known->stored = json;
    return true;
}

/* The ports of this moment. */

static void add_port(struct port_record *seen, const struct device *device, struct port *port)
{
    port->use = port->state == IBV_PORT_ACTIVE ? PORT_HAS_BEEN_UP : PORT_NEVER_UP;
    /* A port that no longer speaks RoCE is left out, so that it counts as lost. */
    if (port->excluded == EXCLUSION_NO_ROCE)
        return;
    /* Virtual and scalable functions come and go with the guests and pods that this host gives them
     * to. Inside a guest they look like any other device. */
    bool optional =
        port->excluded || port->virtual_function || sysfs_has(device->sysfs_path, "device/sfnum");
    /* Hundreds of functions must not crowd out the NICs. */
    if (seen->count >= (optional ? PORT_RECORD_MAX / 2 : PORT_RECORD_MAX))
        return;
    struct port_entry *entry = &seen->entries[seen->count++];
    *entry = (struct port_entry){.port = port->number, .use = port->use, .optional = optional};
    text_copy(entry->device, sizeof entry->device, port->device);
    text_copy(entry->pci, sizeof entry->pci, port->pci);
    port_format_guid(port->guid, entry->guid);
}

/* Starts the reading's record with the ports that it has. */
static void list_ports(const struct config *config, struct host_reading *reading)
{
    struct port_record *seen = &reading->record;
    seen->count = 0;
    seen->since_s = clock_wall_ms() / 1000;
    text_copy(seen->host, sizeof seen->host, config->host_name);
    FOR_EACH_PORT (device, port, reading->inventory)
        add_port(seen, device, port);
}

static void apply_record(struct host_reading *reading)
{
    for (struct port **port = reading->ports; port < reading->ports + reading->port_count; port++) {
        const struct port_entry *entry =
            port_record_find(&reading->record, (*port)->device, (*port)->number);
        if (entry) {
            (*port)->use = entry->use;
            (*port)->reached = entry->reached;
        }
    }
}

/* A lost port can be excluded too. One with a PCI address goes by that alone, since its name may
 * now be another's. */
static void apply_exclusions(struct port_record *record, const struct config *config)
{
    for (struct port_entry *entry = record->entries; entry < record->entries + record->count;
         entry++) {
        struct port port = {.number = entry->port};
        text_copy(port.pci, sizeof port.pci, entry->pci);
        text_copy(port.device, sizeof port.device, entry->pci[0] ? "" : entry->device);
        entry->optional |= selector_matches(config->exclude_ports, &port);
    }
}

/* `reached` may be NULL. */
static bool update(struct known_ports *known, const struct config *config, unsigned parts,
                   const struct port_entry *reached, struct host_reading *reading)
{
    struct port_record *record = &reading->record;
    if (!host_read(config, parts, reading))
        return false;
    bool has_file = config->state_dir && load(known, config->state_dir, reading);
    list_ports(config, reading);
    /* Until the drivers are loaded, nothing tells whose record this is. */
    bool has_ports = record->count > 0;
    const struct port_entry *entry =
        reached ? port_record_find(record, reached->device, reached->port) : NULL;
    if (entry)
        record->entries[entry - record->entries].reached = true;
    apply_exclusions(&known->record, config);
    port_record_merge(record, &known->record);
    apply_record(reading);
    if (has_ports)
        known->record = *record;
    if (has_ports && has_file)
        save(known, config->state_dir, reading);
    return true;
}

bool known_ports_read(struct known_ports *known, const struct config *config, unsigned parts,
                      struct host_reading *reading)
{
    return update(known, config, parts, NULL, reading);
}

json_t *known_ports_list(struct known_ports *known, const struct config *config, unsigned parts)
{
    struct host_reading reading;
    struct port_list list = {0};
    bool ok = known_ports_read(known, config, parts, &reading) &&
              port_list_make(&reading, config, PORT_LIST_BRIEF, &list);
    json_t *json = ok ? port_list_to_json(&list) : NULL;
    port_list_clear(&list);
    host_reading_clear(&reading);
    return json;
}

static void record_reached(struct job *job)
{
    struct reached_job *note = CONTAINER_OF(job, struct reached_job, job);
    struct host_reading reading;
    update(note->known, note->config, 0, &note->port, &reading);
    host_reading_clear(&reading);
}

static void free_reached(struct job *job)
{
    struct reached_job *note = CONTAINER_OF(job, struct reached_job, job);
    config_unref(note->config);
    free(note);
}

void known_ports_note_reached(struct known_ports *known, const struct config *config,
                              const char *device, int port)
{
    char key[PORT_NAME_BYTES + 16];
    text_format(key, sizeof key, "%s:%d", device, port);
    if (atomic_exchange(&known->accepted, false))
        json_object_clear(known->noted);
    struct reached_job *note = json_object_get(known->noted, key) ? NULL : malloc(sizeof *note);
    if (!note)
        return;
    json_object_set_new(known->noted, key, json_true());
    *note = (struct reached_job){.known = known, .config = config_ref(config), .port.port = port};
    text_copy(note->port.device, sizeof note->port.device, device);
    offload_submit(known->offload, &note->job, record_reached, free_reached);
}

void known_ports_accept(struct known_ports *known, const struct config *config,
                        struct host_reading *reading)
{
    struct port_record *record = &reading->record;
    if (!host_read(config, 0, reading))
        return;
    list_ports(config, reading);
    record->since_s = 0;
    for (size_t i = 0; i < record->count; i++)
        if (record->entries[i].use == PORT_NEVER_UP)
            record->entries[i].use = PORT_ACCEPTED_DOWN;
    if (config->state_dir && !save(known, config->state_dir, reading))
        return;
    known->record = *record;
    atomic_store(&known->accepted, true);
    log_info("accepted this host's %zu ports as they are", record->count);
}

struct known_ports *known_ports_open(const struct config *config, struct offload *offload)
{
    struct known_ports *known = calloc(1, sizeof *known);
    struct host_reading reading;
    if (!known || !(known->noted = json_object())) {
        free(known);
        return NULL;
    }
    known->offload = offload;
    known_ports_read(known, config, HOST_FINDINGS, &reading); /* which raises the memlock limit */
    if (reading.record_error[0])
        log_warning("%s", reading.record_error);
    host_reading_clear(&reading);
    return known;
}

void known_ports_free(struct known_ports *known)
{
    if (!known)
        return;
    json_decref(known->stored);
    json_decref(known->noted);
    free(known);
}
