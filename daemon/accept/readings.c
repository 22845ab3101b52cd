/* What happened at each host between two readings. A reading follows each sweep and is compared
 * with the one before it, so no moment of an acceptance goes unwatched. */
#include <string.h>

#include "accept/internal.h"

#define HOUR_S 3600

static bool has_answered(const struct acceptance *acceptance, uint32_t host)
{
    const struct hello *hello = discovery_hello(acceptance->reading, host);
    return hello && hello->details && !discovery_awaits_device(acceptance->reading, host);
}

bool readings_lack_a_host(const struct acceptance *acceptance)
{
    for (uint32_t host = 0; host < acceptance->matrix.host_count; host++)
        if (ports_host_takes_part(acceptance, host) && !acceptance->hosts[host].lost &&
            !has_answered(acceptance, host))
            return true;
    return false;
}

static void append_span(char *sentence, const struct acceptance *acceptance)
{
    char from[CLOCK_TEXT_BYTES];
    char until[CLOCK_TEXT_BYTES];
    clock_format(acceptance->read_ms, from);
    clock_format(clock_wall_ms(), until);
    text_append(sentence, ACCEPT_SENTENCE_BYTES, " between %.19sZ and %.19sZ.", from, until);
}

/* `evidence` has more members for the suspect's; it is taken, and may be NULL. */
static void name_port(struct acceptance *acceptance, uint32_t port, const char *reason,
                      const char *event, json_t *evidence)
{
    char detail[ACCEPT_SENTENCE_BYTES] = "";
    ports_name(detail, acceptance, port);
    text_append(detail, sizeof detail, " %s", event);
    append_span(detail, acceptance);
    json_t *suspect = judgement_make_suspect(acceptance, SCOPE_PORT, &port, 1, reason, detail);
    json_object_update_new(json_object_get(suspect, "evidence"), evidence);
    judgement_add_suspect(acceptance, suspect);
}

static void judge_damage(struct acceptance *acceptance, uint32_t port, const struct counters *rises)
{
    const struct accept_fields *fields = &acceptance->request.fields;
    double most = fields->limits.max_damage_per_hour * fmax(fields->burn_in_s / HOUR_S, 1);
    double count = acceptance->ports[port].rises[COUNTER_DAMAGE];
    const struct counter *worst = NULL;
    for (const struct counter *rise = rises->items; rise < rises->items + rises->count; rise++)
        if (counter_kind_of(rise->name) == COUNTER_DAMAGE &&
            rise->value > (worst ? worst->value : 0))
            worst = rise;
    if (!worst || count <= most)
        return;
    char event[256];
    text_format(event, sizeof event,
                "gets damaged data: %.0f errors, where %.0f pass. Its counter %s rose by %.0f",
                count, floor(most), worst->name, (double)worst->value);
    name_port(
        acceptance, port, "damage_counters", event,
        json_pack("{s{ss sI}}", "counter", "name", worst->name, "delta", (json_int_t)worst->value));
}

static bool is_up(const struct port_matrix_host *host, const struct port_details *details)
{
    for (size_t i = 0; i < host->port_count; i++)
        if (host->ports[i].number == details->number &&
            strcmp(host->ports[i].device, details->device) == 0)
            return host->ports[i].active;
    return false;
}

static void compare_port(struct acceptance *acceptance, uint32_t port,
                         const struct port_matrix_host *states, const struct host_details *before,
                         const struct host_details *after)
{
    const struct port_facts *facts = acceptance->matrix.slots[port].facts;
    struct accept_port *own = &acceptance->ports[port];
    const struct port_details *then = host_details_port(before, facts->device, facts->number);
    const struct port_details *now = host_details_port(after, facts->device, facts->number);
    if (!now)
        name_port(acceptance, port, "device_lost", "lost its device", NULL);
    if (!now || !then)
        return;
    struct counters rises = then->counters.count ? counters_delta(&then->counters, &now->counters)
                                                 : (struct counters){0};
    struct common_counters common = common_counters_of(&rises);
    for (enum counter_kind kind = COUNTER_LOSS; kind < COUNTER_FAULT_KINDS; kind++) {
        own->rises[kind] += fmax(common.counts[kind], 0);
        if (acceptance->period)
            acceptance->period->rises[kind] += fmax(common.counts[kind], 0);
    }
    char event[128];
    double flaps = common.counts[COUNTER_FLAP];
    text_format(event, sizeof event, "flaps: its link went down %.0f time%s", flaps, plural(flaps));
    if (flaps > 0)
        name_port(acceptance, port, "link_flap", event,
                  json_pack("{sI}", "flaps", (json_int_t)fmin(own->rises[COUNTER_FLAP], 1e18)));
    if (!is_up(states, now))
        name_port(acceptance, port, "port_down", "went down, and stayed down,", NULL);
    if (now->narrowest.bits_per_s > 0 && now->narrowest.bits_per_s < then->narrowest.bits_per_s) {
        text_format(event, sizeof event,
                    "had its PCIe link fall from x%d at %g GT/s to x%d at %g GT/s",
                    then->narrowest.width, then->narrowest.gt_per_s, now->narrowest.width,
                    now->narrowest.gt_per_s);
        name_port(acceptance, port, "narrow_pcie", event, NULL);
    }
    if (rises.count > 0)
        judge_damage(acceptance, port, &rises);
    counters_free(&rises);
}

static void compare_host(struct acceptance *acceptance, uint32_t host,
                         const struct port_matrix_host *states, const struct host_details *after)
{
    const struct accept_host *own = &acceptance->hosts[host];
    const struct host_details *before = own->latest.kernel[0] ? &own->latest : &own->first;
    uint32_t ports[PORT_MATRIX_MAX_RAILS];
    size_t count = 0;
    for (uint32_t rail = 0; rail < acceptance->matrix.rail_count; rail++)
        if (port_is_active(acceptance, port_matrix_port(&acceptance->matrix, host, rail)))
            ports[count++] = port_matrix_port(&acceptance->matrix, host, rail);
    if (count > 0 && *before->boot_id && *after->boot_id &&
        strcmp(before->boot_id, after->boot_id) != 0) {
        char detail[ACCEPT_SENTENCE_BYTES];
        text_format(detail, sizeof detail, "%s booted again",
                    acceptance->request.hosts.names[host]);
        append_span(detail, acceptance);
        judgement_add_suspect(acceptance, judgement_make_suspect(acceptance, SCOPE_HOST, ports,
                                                                 count, "host_rebooted", detail));
        return;
    }
    for (size_t i = 0; i < count; i++)
        compare_port(acceptance, ports[i], states, before, after);
}

static void note_lost(struct acceptance *acceptance, uint32_t host)
{
    const struct fault *fault = discovery_fault(acceptance->reading, host);
    char why[ACCEPT_SENTENCE_BYTES];
    acceptance->hosts[host].error = wire_fault_to_json(fault);
    text_format(why, sizeof why, "%s stopped answering, so its counters could not be read. %s",
                acceptance->request.hosts.names[host], fault->detail);
    judgement_cannot_pass(acceptance, "host_lost", why);
}

void readings_compare(struct acceptance *acceptance)
{
    const struct port_matrix_host *states = discovery_close(acceptance->reading);
    for (uint32_t host = 0; host < acceptance->matrix.host_count; host++) {
        struct accept_host *own = &acceptance->hosts[host];
        struct host_details after = {0};
        if (!ports_host_takes_part(acceptance, host))
            continue;
        json_decref(own->error);
        own->error = NULL;
        own->lost = !has_answered(acceptance, host) ||
                    !host_details_read(discovery_hello(acceptance->reading, host)->details, &after);
        if (own->lost) {
            host_details_clear(&after);
            note_lost(acceptance, host);
            continue;
        }
        compare_host(acceptance, host, &states[host], &after);
        host_details_clear(&own->latest);
        own->latest = after;
    }
    acceptance->read_ms = clock_wall_ms();
    if (acceptance->period)
        acceptance->period->duration_s =
            (double)(acceptance->read_ms - acceptance->period->started_ms) / 1000;
}
