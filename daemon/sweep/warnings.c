/* What a reader of a sweep should know, beyond its suspects. */
#include <inttypes.h>

#include "localize/doubtful_ports.h"
#include "result/rules.h"
#include "result/warnings.h"
#include "sweep/internal.h"

#define POOR_OVERLAP 0.5
#define NAMED_PORTS 8

__attribute__((format(printf, 3, 4))) static void warn(json_t *warnings, const char *code,
                                                       const char *format, ...)
{
    char detail[SENTENCE_BYTES];
    va_list args;
    va_start(args, format);
    text_vformat(detail, sizeof detail, format, args);
    va_end(args);
    json_array_append_new(warnings, json_pack("{ss ss}", "code", code, "detail", detail));
}

/* These two make a list of the first few names, and count them all. */
static void add_name(char list[SENTENCE_BYTES], size_t *count, const char *name)
{
    if (++*count <= NAMED_PORTS)
        text_append(list, SENTENCE_BYTES, "%s%s", *count > 1 ? ", " : "", name);
}

static size_t end_names(char list[SENTENCE_BYTES], size_t count)
{
    if (count > NAMED_PORTS)
        text_append(list, SENTENCE_BYTES, " and %zu more", count - NAMED_PORTS);
    return count;
}

/* Tests that the sweep's end cut short, and links that it never reached, count under one reason. */
static uint64_t count_untested(const struct sweep *sweep, unsigned reason, const char **detail)
{
    unsigned ending = sweep->cancelled ? FAULT_CANCELLED : FAULT_INTERRUPTED;
    struct link_tally all = summary_tally(sweep);
    uint64_t unreached = link_tally_total(&all) - link_tally_total(&sweep->planner->tally);
    uint64_t count = link_writer_untested(sweep->writer, reason);
    if (reason < FAULT_CODE_COUNT)
        *detail = link_writer_first_error(sweep->writer, reason)->detail;
    if (reason == FAULT_CANCELLED && sweep->error)
        return 0;
    if (reason != ending)
        return count;
    if (sweep->error)
        count += link_writer_untested(sweep->writer, FAULT_CANCELLED);
    if (unreached > 0 || sweep->error)
        *detail = "";
    return count + unreached;
}

static void warn_of_untested(json_t *warnings, const struct sweep *sweep)
{
    for (unsigned reason = 1; reason < REASON_COUNT; reason++) {
        const char *detail = "";
        uint64_t count = count_untested(sweep, reason, &detail);
        if (count > 0 && reason >= REASON_DISTURBANCES)
            warn(warnings, "untested",
                 "%" PRIu64 " links missed a limit, perhaps only because %s: %s.", count,
                 disturbance_phrase(reason - REASON_DISTURBANCES), link_reason_name(reason));
        else if (count > 0)
            warn(warnings, "untested", "%" PRIu64 " links went untested: %s.%s%s", count,
                 link_reason_name(reason), *detail ? " The first: " : "", detail);
    }
    if (sweep->unplaced > 0)
        warn(warnings, "untested",
             "%zu of the earlier sweep's links or named ports were on rails that are gone.",
             sweep->unplaced);
    if (planner_planned_links(sweep->planner) == 0)
        warn(warnings, "no_links", "%s",
             sweep->earlier.id[0] ? "The earlier sweep has no link to repeat."
                                  : "No two hosts have an active port on the same rail.");
}

static bool is_placed(const struct port_matrix *matrix, uint32_t host,
                      const struct port_facts *port)
{
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++)
        if (matrix->slots[port_matrix_port(matrix, host, rail)].facts == port)
            return true;
    return false;
}

/* It never answered, or so late that one of its ports had no rail to join. A repeat needs only the
 * ports of its own links. */
static bool has_unseen_ports(const struct sweep *sweep, uint32_t host)
{
    const struct port_matrix_host *own = &sweep->matrix.hosts[host];
    if (sweep->earlier.id[0] || own->duplicate)
        return false;
    for (size_t i = 0; own->late && sweep->request.rails.count == 0 && i < own->port_count; i++) {
        const struct port_facts *port = &own->ports[i];
        bool no_rail = sweep->no_rails[0] && doubtful_port(own, port) != DOUBT_NONE;
        if (port->active && !no_rail && !is_placed(&sweep->matrix, host, port))
            return true;
    }
    return !discovery_hello(sweep->discovery, host);
}

/* Names the first few hosts that lacked a slow device at the start or the end, and counts all. */
static size_t list_awaiting_hosts(char list[SENTENCE_BYTES], const struct sweep *sweep)
{
    size_t count = 0;
    list[0] = '\0';
    for (uint32_t host = 0; host < sweep->matrix.host_count; host++)
        if (discovery_awaits_device(sweep->discovery, host) ||
            discovery_awaits_device(sweep->rediscovery, host))
            add_name(list, &count, explain_host(sweep, host));
    return end_names(list, count);
}

static void warn_of_awaited_devices(json_t *warnings, const struct sweep *sweep)
{
    char hosts[SENTENCE_BYTES];
    if (list_awaiting_hosts(hosts, sweep) > 0)
        warn(warnings, "untested",
             "A device did not answer on %s. It may only be slow; resume the sweep in a minute.",
             hosts);
}

/* Untested links already tell of a host that never answered. */
static void warn_of_unseen_ports(json_t *warnings, const struct sweep *sweep)
{
    bool untested = summary_tally(sweep).counts[VERDICT_INCONCLUSIVE] > 0;
    char list[SENTENCE_BYTES] = "";
    size_t count = 0;
    for (uint32_t host = 0; host < sweep->matrix.host_count; host++)
        if (has_unseen_ports(sweep, host) && (discovery_hello(sweep->discovery, host) || !untested))
            add_name(list, &count, explain_host(sweep, host));
    if (end_names(list, count) > 0 && !sweep->request.fields.dry_run)
        warn(warnings, "untested",
             "Not every port was checked on the hosts that did not answer at the start; resume the "
             "sweep while they do: %s.",
             list);
}

/* A port that no other host has a match for is in no link. */
static void warn_of_hosts(json_t *warnings, const struct sweep *sweep)
{
    const struct port_matrix *matrix = &sweep->matrix;
    for (uint32_t host = 0; host < matrix->host_count; host++)
        if (matrix->hosts[host].duplicate)
            warn(warnings, "duplicate_host",
                 "%s is another name of an earlier host, and is left out.",
                 explain_host(sweep, host));
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        uint32_t count = 0;
        uint32_t last = 0;
        for (uint32_t host = 0; host < matrix->host_count; host++) {
            if (matrix->slots[port_matrix_port(matrix, host, rail)].state != SLOT_EMPTY) {
                count++;
                last = host;
            }
        }
        if (count == 1 && sweep->request.fields.pattern != PATTERN_LOOPBACK &&
            !sweep->planner->spec.schedule.cross_rails)
            warn(warnings, "unmatched_port", "Only %s has a port on rail %s, so it is not tested.",
                 explain_host(sweep, last), matrix->rails[rail].name);
    }
}

/* Whether the hosts' [defaults] differ. The coordinator's count too when the sweep uses them, since
 * it need not be one of the hosts. */
static bool defaults_differ(const struct sweep *sweep, struct host_class used)
{
    struct host_class first = host_class_of(sweep->config);
    bool has_first = host_class_equal(first, used);
    for (uint32_t host = 0; host < sweep->matrix.host_count; host++) {
        if (!sweep->matrix.hosts[host].answered)
            continue;
        struct host_class its = discovery_hello(sweep->discovery, host)->class;
        if (has_first && !host_class_equal(first, its))
            return true;
        first = its;
        has_first = true;
    }
    return false;
}

static void warn_of_defaults(json_t *warnings, const struct sweep *sweep)
{
    struct host_class used = host_class_of_request(&sweep->request.test);
    char list[SENTENCE_BYTES] = "";
    size_t count = 0;
    if (!defaults_differ(sweep, used))
        return;
    for (uint32_t host = 0; host < sweep->matrix.host_count; host++) {
        struct host_class its = discovery_hello(sweep->discovery, host)->class;
        if (sweep->matrix.hosts[host].answered && !host_class_equal(its, used) &&
            ++count <= NAMED_PORTS)
            text_append(list, sizeof list, "%s%s has %d and %d", count > 1 ? ", " : "",
                        explain_host(sweep, host), its.traffic_class, its.service_level);
    }
    if (count > NAMED_PORTS)
        text_append(list, sizeof list, ", and %zu more differ", count - NAMED_PORTS);
    warn(warnings, "defaults_differ",
         "Every test ran with traffic_class %d and service_level %d, but under [defaults] %s.",
         used.traffic_class, used.service_level, list);
}

static bool has_dead_rail(const struct sweep *sweep)
{
    return sweep->matrix.dead_rail_count > 0 &&
           !suspects_dead_rails_are_spare(&sweep->matrix, &sweep->planner->spec.inventory);
}

static void warn_of_dead_rails(json_t *warnings, const struct sweep *sweep)
{
    for (uint32_t i = 0; i < sweep->matrix.dead_rail_count; i++)
        warn(warnings, "rail_down",
             "Rail %s is down on every host that has it: look at its switches. If its ports are "
             "spares, list the other rails in rails, give expect.active_ports, or put them in "
             "exclude_ports.",
             sweep->matrix.dead_rails[i].name);
}

static bool has_floor(const struct request *test)
{
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        const struct request_floor *floor = &test->expect.directions[direction];
        if (floor->min_bits_per_s >= 0 || floor->min_link_ratio >= 0 || floor->max_p99_ns >= 0)
            return true;
    }
    return false;
}

/* Whether new hosts passed with no peers, floor or baseline to be held against. */
static bool lacks_standard(const struct sweep *sweep)
{
    if (!sweep->planner->spec.schedule.known_good_pairs || sweep->request.test.kind == KIND_PING ||
        has_floor(&sweep->request.test))
        return false;
    for (uint32_t i = 0; i < port_matrix_rail_pair_count(&sweep->matrix); i++) {
        const struct rail_pair *rail_pair = &sweep->planner->rail_pairs[i];
        if (rail_pair->tally.counts[VERDICT_PASS] > 0 && rail_pair->known_good <= 0 &&
            rail_pair->baseline <= 0 && rail_pair->floor <= 0)
            return true;
    }
    return false;
}

/* NULL for a port that is not meant; else what to put before its name. */
typedef const char *port_note_fn(const struct sweep *sweep, uint32_t port);

/* Names the first few, and returns how many there are. */
static size_t list_ports(char list[SENTENCE_BYTES], const struct sweep *sweep,
                         port_note_fn *note_of)
{
    size_t count = 0;
    list[0] = '\0';
    for (uint32_t port = 0; port < port_matrix_size(&sweep->matrix); port++) {
        const char *note = note_of(sweep, port);
        if (!note || ++count > NAMED_PORTS)
            continue;
        text_append(list, SENTENCE_BYTES, "%s%s%s", count > 1 ? ", " : "", note,
                    *note ? " on " : "");
        explain_port(list, sweep, port);
    }
    return end_names(list, count);
}

static const char *fails_under_load(const struct sweep *sweep, uint32_t port)
{
    const struct record *records = sweep->planner->evidence.records[port];
    bool fails = record_fails_under_load(&records[WAY_SEND]) ||
                 record_fails_under_load(&records[WAY_RECEIVE]);
    return fails ? "" : NULL;
}

static void warn_of_passed_alone(json_t *warnings, const struct sweep *sweep)
{
    char ports[SENTENCE_BYTES];
    size_t count = list_ports(ports, sweep, fails_under_load);
    warn(warnings, "passed_alone",
         "%zu links failed in their round and passed when retested alone: look for congestion, "
         "a limit that a host's ports share, or a fault that comes and goes.%s%s%s",
         sweep->planner->suspects.transient, count ? " Most links failed for " : "", ports,
         count ? "." : "");
}

static const char *saturated_counter(const struct sweep *sweep, uint32_t port)
{
    const struct slot *slot = &sweep->matrix.slots[port];
    return slot->state == SLOT_ACTIVE && slot->facts->saturated[0] ? slot->facts->saturated : NULL;
}

bool warnings_forbid_pass(const struct sweep *sweep)
{
    char ports[SENTENCE_BYTES];
    for (uint32_t host = 0; host < sweep->matrix.host_count; host++)
        if (has_unseen_ports(sweep, host))
            return true;
    if (sweep->collective && *collective_run_trouble(sweep->collective))
        return true;
    if (sweep->doubt.forbids_pass)
        return true;
    return sweep->planner->unconfirmed_faults > 0 || sweep->unplaced > 0 || has_dead_rail(sweep) ||
           lacks_standard(sweep) || list_ports(ports, sweep, saturated_counter) > 0 ||
           list_awaiting_hosts(ports, sweep) > 0;
}

static void warn_of_saturated_ports(json_t *warnings, const struct sweep *sweep)
{
    char ports[SENTENCE_BYTES];
    if (list_ports(ports, sweep, saturated_counter) > 0)
        warn(warnings, "damage_unknown",
             "A counter of damage is stuck at its maximum, so the cable may still be bad: %s. "
             "Reset it with perfquery -R, and sweep again.",
             ports);
}

static void warn_of_unlisted_hosts(json_t *warnings, const struct sweep *sweep)
{
    char list[SENTENCE_BYTES] = "";
    size_t count = 0;
    for (uint32_t host = 0; host < sweep->matrix.host_count; host++)
        if (sweep->leaves->unlisted[host])
            add_name(list, &count, explain_host(sweep, host));
    if (end_names(list, count) > 0)
        warn(warnings, "not_in_topology", "The topology lacks %s.", list);
}

static void warn_of_uneven_leaves(json_t *warnings, const struct sweep *sweep)
{
    char list[SENTENCE_BYTES] = "";
    size_t count = 0;
    uint32_t leaves = 0;
    const struct leaf_figures *figures = leaf_load_figures(sweep->leaf_load, &leaves);
    for (uint32_t i = 0; i < leaves; i++)
        if (figures[i].uneven)
            add_name(list, &count, sweep->leaves->map->switches[i].name);
    if (end_names(list, count) > 0)
        warn(warnings, "uneven_uplinks",
             "The uplinks of %s carried clearly less than those of most leaves with as many ports; "
             "look for one that is down or slow. summary.leaves has the figures.",
             list);
}

static void warn_of_coverage(json_t *warnings, const struct sweep *sweep)
{
    const struct fabric_map *map = sweep->leaves->map;
    bool dry_run = sweep->request.fields.dry_run;
    struct uplink_coverage uplinks = dry_run ? sweep->planned_coverage : sweep->planner->coverage;
    if (sweep->planner->spec.covers_uplinks && sweep->stage >= STAGE_CONCLUDE &&
        uplinks.covered < uplinks.known)
        warn(warnings, "uplinks_untested",
             "%" PRIu32 " of the %" PRIu32 " known uplinks %s, counting each direction.",
             uplinks.known - uplinks.covered, uplinks.known,
             dry_run ? "would carry no test" : "carried no test");
    if (!sweep->request.spec.schedule.pattern.crosses_leaves)
        return;
    bool has_leaves = false;
    for (uint32_t port = 0; port < map->port_count; port++)
        has_leaves |= map->ports[port].leaf != FABRIC_NONE;
    if (has_leaves)
        warn(warnings, "routes_unknown",
             "Some ports' routes between leaves are not known, so their uplinks are met only by "
             "chance. Routed RoCE needs switches that answer traces, and InfiniBand the text of "
             "dump_fts in topology.");
    else
        warn(warnings, "no_topology",
             "No port's leaf is known, so the pattern is a ring and one round across it, and meets "
             "uplinks only by chance. Give topology, or run lldpd on the hosts.");
}

static void warn_of_collective(json_t *warnings, const struct sweep *sweep)
{
    const struct port_matrix *matrix = &sweep->matrix;
    const char *trouble = collective_run_trouble(sweep->collective);
    if (*trouble && !sweep->error)
        warn(warnings, "collective_ended", "The collective ended early on every host. %s", trouble);
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        double alone = sweep->planner->rail_pairs[port_matrix_rail_pair(matrix, rail, rail)].min;
        double bus =
            collective_figures_bus_bits_per_s(collective_run_figures(sweep->collective), rail);
        if (bus > 0 && bus < RULES_MIN_LINK_RATIO * alone)
            warn(warnings, "slow_collective",
                 "On rail %s the bus bandwidth is %.0f%% of what the slowest port carries alone. "
                 "Try a larger size_bytes, and look for oversubscribed uplinks or congestion.",
                 matrix->rails[rail].name, 100 * bus / alone);
    }
}

static void warn_of_crowded_rails(json_t *warnings, const struct sweep *sweep)
{
    const struct port_matrix *matrix = &sweep->matrix;
    char list[SENTENCE_BYTES] = "";
    size_t count = 0;
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++)
        if (sweep->planner->rail_pairs[port_matrix_rail_pair(matrix, rail, rail)].crowded)
            add_name(list, &count, matrix->rails[rail].name);
    if (end_names(list, count) > 0)
        warn(warnings, "slow_together",
             "On rail %s the links were slow together, and one was fast alone. They may share "
             "oversubscribed uplinks: give topology, or list the hosts rack by rack.",
             list);
}

static void warn_of_tests(json_t *warnings, const struct sweep *sweep)
{
    for (int code = 0; code < WARNING_COUNT; code++) {
        const struct link_writer_warning *given = link_writer_warning(sweep->writer, code);
        char ports[SENTENCE_BYTES] = "";
        if (given->tests == 0)
            continue;
        explain_port(ports, sweep, given->first.ends[0]);
        text_append(ports, sizeof ports, " and ");
        explain_port(ports, sweep, given->first.ends[1]);
        warn(warnings, warning_name(code),
             "%" PRIu64 " test%s gave the warning %s, first between %s.", given->tests,
             given->tests == 1 ? "" : "s", warning_name(code), ports);
    }
}

json_t *warnings_of_sweep(const struct sweep *sweep)
{
    const struct suspects *suspects = &sweep->planner->suspects;
    json_t *warnings = json_array();
    warn_of_untested(warnings, sweep);
    warn_of_unseen_ports(warnings, sweep);
    warn_of_awaited_devices(warnings, sweep);
    if (sweep->stage < STAGE_CONCLUDE)
        warn(warnings, "not_compared",
             "The sweep ended before its links were held against each other and retested, so a "
             "slow link may read pass. Resume it for a verdict.");
    if (sweep->earlier.id[0])
        warn(warnings, "repeat",
             "This is a repeat of sweep %s. It covers only the links that did not pass there, and "
             "the ports that were named.",
             sweep->request.fields.failed_links_of);
    warn_of_hosts(warnings, sweep);
    if (sweep->doubt.code)
        warn(warnings, sweep->doubt.code, "%s", sweep->doubt.detail);
    if (sweep->no_rails[0])
        warn(warnings, "no_rail",
             "These ports reach no other host and are unlike the fleet's rails, so they are left "
             "out: %s. If they should work, name them in rails, or under [rails] in the config.",
             sweep->no_rails);
    warn_of_defaults(warnings, sweep);
    warn_of_unlisted_hosts(warnings, sweep);
    warn_of_coverage(warnings, sweep);
    warn_of_crowded_rails(warnings, sweep);
    if (sweep->leaf_load)
        warn_of_uneven_leaves(warnings, sweep);
    if (sweep->collective)
        warn_of_collective(warnings, sweep);
    if (has_dead_rail(sweep))
        warn_of_dead_rails(warnings, sweep);
    if (lacks_standard(sweep))
        warn(warnings, "no_standard",
             "On some rail no two peers could be measured together, so a slow new host would "
             "pass; give two working peers, a floor in test.expect, or a baseline.");
    warn_of_saturated_ports(warnings, sweep);
    if (suspects->transient > 0)
        warn_of_passed_alone(warnings, sweep);
    if (suspects->unsettled > 0)
        warn(warnings, "not_retested",
             "%zu failed links were not retested, so nobody is named for them; see "
             "max_retest_rounds.",
             suspects->unsettled);
    if (sweep->planner->unconfirmed_faults > 0)
        warn(warnings, "uplinks_unconfirmed",
             "Flows failed through %zu parts of the fabric, and retests neither confirmed nor "
             "cleared "
             "those. See the failed links marked retest, and max_retest_rounds.",
             sweep->planner->unconfirmed_faults);
    if (suspects->left_out > 0)
        warn(warnings, "suspects_left_out", "%zu more suspects are not listed.",
             suspects->left_out);
    if (sweep->load.rounds > 0 && sweep->load.least_overlap < POOR_OVERLAP)
        warn(warnings, "poor_overlap",
             "The tests of one round ran together for only %.0f%% of their time, so their sum may "
             "be more than the fabric carries; a longer duration_s helps.",
             100 * sweep->load.least_overlap);
    if (link_writer_trouble(sweep->writer))
        warn(warnings, "links_not_stored", "Some links are not in the history. %s",
             link_writer_trouble(sweep->writer));
    warn_of_tests(warnings, sweep);
    return warnings;
}
