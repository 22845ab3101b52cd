/* A sweep's findings in words: its suspects with their evidence, and its warnings. */
#include <inttypes.h>

#include "fleet/internal.h"

#define SENTENCE_BYTES 1024
#define POOR_OVERLAP 0.5
#define NAMED_PORTS 8

static const char *host_name(const struct sweep *sweep, uint32_t host)
{
    return sweep->request.hosts.names[host];
}

static void append_port(char *sentence, const struct sweep *sweep, uint32_t port)
{
    const struct roster *roster = &sweep->roster;
    const struct port_facts *facts = roster->slots[port].facts;
    text_append(sentence, SENTENCE_BYTES, "%s", host_name(sweep, roster_host_of(roster, port)));
    if (facts)
        text_append(sentence, SENTENCE_BYTES, " %s port %d", facts->device, facts->number);
}

static void append_subject(char *sentence, const struct sweep *sweep, const struct suspect *suspect)
{
    bool one_way = suspect->ways != WAYS_BOTH;
    if (suspect->scope == SCOPE_HOST) {
        text_append(sentence, SENTENCE_BYTES, "Every port of %s", host_name(sweep, suspect->host));
    } else if (suspect->scope == SCOPE_PORT) {
        append_port(sentence, sweep, suspect->ports[0]);
    } else if (suspect->port_count == 2) {
        text_append(sentence, SENTENCE_BYTES, "The path %s ", one_way ? "from" : "between");
        append_port(sentence, sweep, suspect->ports[0]);
        text_append(sentence, SENTENCE_BYTES, " %s ", one_way ? "to" : "and");
        append_port(sentence, sweep, suspect->ports[1]);
    } else {
        text_append(sentence, SENTENCE_BYTES, "Rail %s",
                    sweep->roster.rails[roster_rail_of(&sweep->roster, suspect->ports[0])].name);
    }
}

/* The first retest that failed, if any did. */
static const struct link *example_of(const struct sweep *sweep, const struct suspect *suspect)
{
    return suspect->cited.count ? &sweep->survey->links[suspect->cited.links[0]] : NULL;
}

static double standard_of(const struct sweep *sweep, const struct link *link)
{
    const struct lane *lane =
        &sweep->survey->lanes[roster_lane(&sweep->roster, link->ends[0], link->ends[1])];
    return link->reason == REASON_BELOW_BASELINE
               ? judge_link_baseline(&sweep->survey->spec.judging, lane)
               : lane->reference;
}

static void append_symptom(char *sentence, const struct sweep *sweep, const struct suspect *suspect)
{
    static const char *const ways[] = {"", " when sending", " when receiving", ""};
    const struct link *link = example_of(sweep, suspect);
    enum unit unit = sweep->survey->spec.judging.round_trip ? UNIT_NS : UNIT_BITS_PER_S;
    const char *way = suspect->scope <= SCOPE_PORT ? ways[suspect->ways] : "";
    char figure[UNITS_TEXT_BYTES];
    char standard[UNITS_TEXT_BYTES];
    if (suspect->reason < FAULT_CODE_COUNT)
        text_append(sentence, SENTENCE_BYTES, " fails with %s", link_reason_name(suspect->reason));
    else if (suspect->reason == REASON_LOSS)
        text_append(sentence, SENTENCE_BYTES, " loses messages%s", way);
    else if (suspect->reason == REASON_EXPECTATION)
        text_append(sentence, SENTENCE_BYTES, " misses the test's expectation%s", way);
    else
        text_append(sentence, SENTENCE_BYTES, " is slow%s", way);
    if (link && link->figure > 0 && link->reason != REASON_LOSS && standard_of(sweep, link) > 0)
        text_append(sentence, SENTENCE_BYTES, ": %s, where %s has %s",
                    units_format(link->figure, unit, figure),
                    link->reason == REASON_BELOW_BASELINE ? "the baseline" : "the fleet",
                    units_format(standard_of(sweep, link), unit, standard));
}

static void tell_tested(char *sentence, const struct sweep *sweep, const struct suspect *suspect)
{
    static const char *const closings[] = {
        [SCOPE_HOST] = "",
        [SCOPE_PORT] = "",
        [SCOPE_PATH] = " Both ports pass with other partners.",
        [SCOPE_UNDECIDED] = " No healthy partner could show which part is at fault.",
    };
    append_subject(sentence, sweep, suspect);
    append_symptom(sentence, sweep, suspect);
    text_append(sentence, SENTENCE_BYTES, ". It failed %u of %u links, and %u retests.%s",
                suspect->links_failed, suspect->links, suspect->retests_failed,
                closings[suspect->scope]);
}

static void tell(char *sentence, const struct sweep *sweep, const struct suspect *suspect)
{
    const struct roster *roster = &sweep->roster;
    const struct suspect_rules *rules = &sweep->survey->spec.inventory;
    const char *host = host_name(sweep, suspect->host);
    uint32_t port = suspect->ports[0];
    char rate[UNITS_TEXT_BYTES];
    char expected[UNITS_TEXT_BYTES];
    if (suspect->reason == REASON_TOO_FEW_PORTS) {
        text_format(sentence, SENTENCE_BYTES, "%s has %u active ports, and should have %u or more.",
                    host, suspects_active_ports(&roster->hosts[suspect->host]),
                    rules->active_ports ? rules->active_ports : 1);
    } else if (suspect->reason == REASON_PORT_MISSING) {
        text_format(
            sentence, SENTENCE_BYTES, "%s has no port on %s%s, and other hosts do.", host,
            suspect->scope == SCOPE_HOST ? "any rail" : "rail ",
            suspect->scope == SCOPE_HOST ? "" : roster->rails[roster_rail_of(roster, port)].name);
    } else if (suspect->reason == REASON_LOW_RATE) {
        append_subject(sentence, sweep, suspect);
        text_append(
            sentence, SENTENCE_BYTES, " negotiated %s, and should have %s.",
            units_format(roster->slots[port].facts->bits_per_s, UNIT_BITS_PER_S, rate),
            units_format(suspects_expected_rate(roster, rules, port), UNIT_BITS_PER_S, expected));
    } else if (suspect->reason == FAULT_PORT_DOWN && suspect->scope <= SCOPE_PORT) {
        append_subject(sentence, sweep, suspect);
        text_append(sentence, SENTENCE_BYTES, " is down.");
    } else {
        tell_tested(sentence, sweep, suspect);
    }
}

static json_t *describe_evidence(const struct sweep *sweep, const struct suspect *suspect)
{
    char sentence[SENTENCE_BYTES] = "";
    const struct link *link = example_of(sweep, suspect);
    json_t *retests = json_array();
    for (size_t i = 0; i < suspect->cited.count; i++)
        json_array_append_new(retests, ledger_retest(sweep->ledger, suspect->cited.links[i]));
    tell(sentence, sweep, suspect);
    // clang-format off
    return json_pack("{ss sI sI sI so so sO? so}",
        "detail", sentence,
        "links", (json_int_t)suspect->links,
        "links_failed", (json_int_t)suspect->links_failed,
        "retests_failed", (json_int_t)suspect->retests_failed,
        "measured", figure_or_null(link ? link->figure : 0),
        "reference", figure_or_null(link ? standard_of(sweep, link) : 0),
        "error", link ? ledger_retest_error(sweep->ledger, suspect->cited.links[0]) : NULL,
        "retests", retests);
    // clang-format on
}

static json_t *describe_suspect(const struct sweep *sweep, const struct suspect *suspect)
{
    static const char *const scopes[] = {"host", "port", "path", "undecided"};
    static const char *const directions[] = {NULL, "send", "receive", "both"};
    json_t *endpoints = json_array();
    for (uint32_t i = 0; i < suspect->port_count; i++)
        json_array_append(endpoints, ledger_endpoint(sweep->ledger, suspect->ports[i]));
    if (suspect->port_count == 0)
        json_array_append_new(endpoints,
                              json_pack("{ss sn sn sn}", "host", host_name(sweep, suspect->host),
                                        "device", "port", "rail"));
    return json_pack("{ss so ss ss so}", "scope", scopes[suspect->scope], "endpoints", endpoints,
                     "direction", directions[suspect->ways], "reason",
                     link_reason_name(suspect->reason), "evidence",
                     describe_evidence(sweep, suspect));
}

json_t *explain_suspects(const struct sweep *sweep)
{
    json_t *suspects = json_array();
    for (size_t i = 0; i < sweep->survey->suspects.count; i++)
        json_array_append_new(suspects, describe_suspect(sweep, &sweep->survey->suspects.items[i]));
    return suspects;
}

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

static void warn_of_untested(json_t *warnings, const struct sweep *sweep)
{
    for (unsigned reason = 1; reason < REASON_COUNT; reason++) {
        json_t *error = NULL;
        uint64_t count = ledger_untested(sweep->ledger, reason, &error);
        const char *detail = json_string_value(json_object_get(error, "detail"));
        if (count > 0)
            warn(warnings, "untested", "%" PRIu64 " links went untested: %s.%s%s", count,
                 link_reason_name(reason), detail ? " The first: " : "", detail ? detail : "");
    }
    if (sweep->unplaced > 0)
        warn(warnings, "untested", "%zu tests were on rails that no host has now.",
             sweep->unplaced);
    if (survey_planned_links(sweep->survey) == 0)
        warn(warnings, "no_links", "%s",
             sweep->earlier ? "The earlier sweep has no link to repeat."
                            : "No two hosts have an active port on the same rail.");
}

/* A port that no other host has a match for is in no link. */
static void warn_of_hosts(json_t *warnings, const struct sweep *sweep)
{
    const struct roster *roster = &sweep->roster;
    for (uint32_t host = 0; host < roster->host_count; host++)
        if (roster->hosts[host].duplicate)
            warn(warnings, "duplicate_host",
                 "%s is another name of an earlier host, and is left out.", host_name(sweep, host));
    for (uint32_t rail = 0; rail < roster->rail_count; rail++) {
        uint32_t count = 0;
        uint32_t last = 0;
        for (uint32_t host = 0; host < roster->host_count; host++) {
            if (roster->slots[roster_port(roster, host, rail)].state != SLOT_EMPTY) {
                count++;
                last = host;
            }
        }
        if (count == 1 && sweep->request.fields.pattern != PATTERN_LOOPBACK &&
            !sweep->survey->spec.schedule.cross_rails)
            warn(warnings, "unmatched_port", "Only %s has a port on rail %s, so it is not tested.",
                 host_name(sweep, last), roster->rails[rail].name);
    }
}

bool explain_has_dead_rail(const struct sweep *sweep)
{
    return sweep->roster.dead_rail_count > 0 &&
           !suspects_dead_rails_are_spare(&sweep->roster, &sweep->survey->spec.inventory);
}

static void warn_of_dead_rails(json_t *warnings, const struct sweep *sweep)
{
    for (uint32_t i = 0; i < sweep->roster.dead_rail_count; i++)
        warn(warnings, "rail_down",
             "Rail %s is down on every host that has it: look at its switches. If its ports are "
             "spares, list the other rails in rails, give expect.active_ports, or put them in "
             "exclude_ports.",
             sweep->roster.dead_rails[i]);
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

bool explain_lacks_standard(const struct sweep *sweep)
{
    if (!sweep->survey->spec.schedule.yardsticks || has_floor(&sweep->request.test))
        return false;
    for (uint32_t i = 0; i < roster_lane_count(&sweep->roster); i++) {
        const struct lane *lane = &sweep->survey->lanes[i];
        if (lane->tally.counts[VERDICT_PASS] > 0 && lane->yardstick <= 0 && lane->baseline <= 0)
            return true;
    }
    return false;
}

static void warn_of_passed_alone(json_t *warnings, const struct sweep *sweep)
{
    char ports[SENTENCE_BYTES] = "";
    size_t count = 0;
    for (uint32_t port = 0; port < roster_size(&sweep->roster); port++) {
        const struct record *records = sweep->survey->evidence.records[port];
        if ((record_fails_under_load(&records[WAY_SEND]) ||
             record_fails_under_load(&records[WAY_RECEIVE])) &&
            ++count <= NAMED_PORTS) {
            text_append(ports, sizeof ports, "%s", count == 1 ? " Most links failed for " : ", ");
            append_port(ports, sweep, port);
        }
    }
    if (count > NAMED_PORTS)
        text_append(ports, sizeof ports, " and %zu more", count - NAMED_PORTS);
    warn(warnings, "passed_alone",
         "%zu links failed in their round and passed when retested alone: look for congestion, "
         "a limit that a host's ports share, or a fault that comes and goes.%s%s",
         sweep->survey->suspects.transient, ports, count ? "." : "");
}

json_t *explain_warnings(const struct sweep *sweep)
{
    const struct suspects *suspects = &sweep->survey->suspects;
    json_t *warnings = json_array();
    warn_of_untested(warnings, sweep);
    warn_of_hosts(warnings, sweep);
    if (explain_has_dead_rail(sweep))
        warn_of_dead_rails(warnings, sweep);
    if (explain_lacks_standard(sweep))
        warn(warnings, "no_standard",
             "On some rail no two peers could be measured together, so a slow new host would "
             "pass; give two working peers, a floor in test.expect, or a baseline.");
    if (suspects->transient > 0)
        warn_of_passed_alone(warnings, sweep);
    if (suspects->unsettled > 0)
        warn(warnings, "not_retested",
             "%zu failed links were not retested, so nobody is named for them; see "
             "max_retest_rounds.",
             suspects->unsettled);
    if (suspects->left_out > 0)
        warn(warnings, "suspects_left_out", "%zu more suspects are not listed.",
             suspects->left_out);
    if (sweep->load.rounds > 0 && sweep->load.least_overlap < POOR_OVERLAP)
        warn(warnings, "poor_overlap",
             "The tests of one round ran together for only %.0f%% of their time, so their sum may "
             "be "
             "more than the fabric carries; a longer duration_s helps.",
             100 * sweep->load.least_overlap);
    if (ledger_trouble(sweep->ledger))
        warn(warnings, "links_not_stored", "Some links are not in the history. %s",
             ledger_trouble(sweep->ledger));
    return warnings;
}
