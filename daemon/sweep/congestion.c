#include "sweep/congestion.h"

#include <stdlib.h>
#include <string.h>

#include "base/wire_values.h"

#define DETAIL_BYTES (SENTENCE_BYTES + CONGESTION_TOPICS * CONGESTION_TEXT_BYTES)

static const struct pattern_spec *pattern_of(const struct sweep *sweep)
{
    return &sweep->request.spec.schedule.pattern;
}

static uint32_t target_port(const struct sweep *sweep, uint32_t rail)
{
    return port_matrix_port(&sweep->matrix, pattern_of(sweep)->target, rail);
}

bool sweep_congestion_open(struct sweep *sweep)
{
    const struct sweep_request *request = &sweep->request;
    if (!sweep_request_congests(request) || request->fields.dry_run)
        return true;
    sweep->congestion = calloc(sweep->matrix.rail_count + 1, sizeof *sweep->congestion);
    return sweep->congestion != NULL;
}

static void note_bystander(struct congestion *congestion, const struct link_outcome *outcome)
{
    const struct link_reading *reading = &outcome->readings[DIRECTION_FORWARD];
    /* A run too short to compare counts only once a run alone has shown that more is possible. */
    if (outcome->fault == FAULT_NONE && (reading->comparable || congestion->alone.runs > 0))
        congestion_add_bystander(congestion, reading->figure, reading->disturbance.ratio);
    else if (fault_blames_rdma(outcome->fault))
        congestion_add_bystander(congestion, 0, 0);
}

static void note_sender(const struct sweep *sweep, struct congestion *congestion, uint32_t port,
                        const struct report *report)
{
    const struct summary_flow *flow = &report->summary.flows[DIRECTION_FORWARD];
    char name[SENTENCE_BYTES] = "";
    if (report->error.code != FAULT_NONE && report->error.stage != FAULT_STAGE_RUN)
        return;
    explain_port(name, sweep, port);
    /* fmax makes NaN 0. */
    congestion_add_test(congestion, &(struct congestion_test){
                                        name, report->congestion, fmax(flow->bits_per_s, 0),
                                        fmax(flow->messages * report->summary.size_bytes, 0)});
}

void sweep_congestion_note(struct sweep *sweep, const struct link_trial *trial,
                           const struct report *report)
{
    const uint32_t *ends = trial->ports.ends;
    if (!sweep->congestion || sweep->planner->phase == PHASE_RETESTS)
        return;
    struct congestion *congestion =
        &sweep->congestion[port_matrix_rail_of(&sweep->matrix, ends[WAY_RECEIVE])];
    if (trial->bystander)
        note_bystander(congestion, &report->outcome);
    else
        note_sender(sweep, congestion, ends[WAY_SEND], report);
}

void sweep_congestion_close_round(struct sweep *sweep)
{
    /* Paced senders may add up to the link's rate without ever making a queue. */
    bool paced = sweep->request.test.rate_limit_bits_per_s >= 0;
    for (uint32_t rail = 0; sweep->congestion && rail < sweep->matrix.rail_count; rail++) {
        const struct port_facts *facts = sweep->matrix.slots[target_port(sweep, rail)].facts;
        sweep->congestion[rail].roce = facts && facts->fabric == FABRIC_ROCE;
        congestion_close_round(&sweep->congestion[rail], facts && !paced ? facts->bits_per_s : 0);
    }
}

/* False when the rail has nothing to say, since the target is not on it. */
static bool read_rail(const struct sweep *sweep, uint32_t rail, struct congestion_reading *reading)
{
    if (!sweep->congestion || sweep->matrix.slots[target_port(sweep, rail)].state == SLOT_EMPTY)
        return false;
    congestion_read(&sweep->congestion[rail], &sweep->request.fields.expect.congestion, reading);
    return true;
}

static json_t *write_count(double count)
{
    return isnan(count) ? json_null() : json_integer((json_int_t)fmin(count, 1e18));
}

/* Without the space after the last sentence. */
static json_t *write_sentences(const char *text)
{
    size_t length = strlen(text);
    return json_stringn(text, length - (length > 0 && text[length - 1] == ' '));
}

static json_t *describe_bystander(const struct sweep *sweep, uint32_t rail,
                                  const struct congestion_reading *reading)
{
    const uint32_t *hosts = pattern_of(sweep)->bystanders.ends;
    if (!pattern_has_bystanders(pattern_of(sweep)))
        return json_null();
    // clang-format off
    return json_pack("{sO sO so so so}",
        "from", link_writer_endpoint(sweep->writer, port_matrix_port(&sweep->matrix, hosts[0], rail)),
        "to", link_writer_endpoint(sweep->writer, port_matrix_port(&sweep->matrix, hosts[1], rail)),
        "alone_bits_per_s", wire_real(reading->alone_bits_per_s),
        "beside_bits_per_s", wire_real(reading->beside_bits_per_s),
        "ratio", wire_real(reading->bystander_ratio));
    // clang-format on
}

static json_t *describe_rail(const struct sweep *sweep, uint32_t rail,
                             const struct congestion_reading *reading)
{
    static const char *const count_names[CONGESTION_COUNTS] = {
        [CONGESTION_MARKED] = "ecn_marked",       [CONGESTION_CNP_SENT] = "cnp_sent",
        [CONGESTION_PAUSE_SENT] = "pause_sent",   [CONGESTION_CNP_HANDLED] = "cnp_handled",
        [CONGESTION_CNP_IGNORED] = "cnp_ignored", [CONGESTION_PAUSE_RECEIVED] = "pause_received",
        [CONGESTION_RESENDS] = "resends"};
    const struct congestion *congestion = &sweep->congestion[rail];
    json_t *findings = json_array();
    json_t *priorities = json_array();
    char detail[DETAIL_BYTES];
    text_format(detail, sizeof detail, "%s%s%s", reading->text[CONGESTION_OF_CONTROL],
                reading->text[CONGESTION_OF_PRIORITY],
                pattern_has_bystanders(pattern_of(sweep)) ? reading->text[CONGESTION_OF_BYSTANDER]
                                                          : "");
    for (int finding = 0; finding < CONGESTION_FINDINGS; finding++)
        if (reading->found[finding])
            json_array_append_new(findings, json_string(congestion_finding_name(finding)));
    for (int priority = 0; !congestion->busy && priority < COUNTER_PRIORITIES; priority++)
        if (congestion->priorities[WAY_SEND] >> priority & 1)
            json_array_append_new(priorities, json_integer(priority));
    // clang-format off
    json_t *row = json_pack("{sO ss so so sI so so so}",
        "target", link_writer_endpoint(sweep->writer, target_port(sweep, rail)),
        "status", congestion_status(reading),
        "findings", findings,
        "detail", write_sentences(detail),
        "senders", (json_int_t)congestion->senders,
        "priority", write_count(reading->priority),
        "sender_priorities", priorities,
        "bystander", describe_bystander(sweep, rail, reading));
    // clang-format on
    for (int count = 0; count < CONGESTION_COUNTS; count++)
        json_object_set_new(row, count_names[count],
                            write_count(congestion->senders ? congestion->counts[count] : NAN));
    return row;
}

void sweep_congestion_describe(const struct sweep *sweep, json_t *summary)
{
    struct congestion_reading reading;
    if (!sweep->congestion)
        return;
    json_t *rows = json_array();
    for (uint32_t rail = 0; rail < sweep->matrix.rail_count; rail++)
        if (read_rail(sweep, rail, &reading))
            json_array_append_new(rows, describe_rail(sweep, rail, &reading));
    json_object_set_new(summary, "congestion", rows);
}

struct expectation {
    const char *name;
    bool given;
    double limit;
    double measured;
    char wish[96];
};

static struct expectation expectation_of(const struct congestion_expect *expect,
                                         enum congestion_topic topic,
                                         const struct congestion_reading *reading)
{
    static const char *const wishes[] = {
        [CONTROL_ECN] = "ECN to hold the senders back, without loss",
        [CONTROL_PFC] = "PFC alone, with no marks and no loss",
        [CONTROL_LOSSY] = "a lossy class, with no pauses and no lost notifications"};
    struct expectation one = {"congestion", (int)expect->control >= 0, NAN, NAN, ""};
    if (topic == CONGESTION_OF_PRIORITY) {
        one = (struct expectation){"priority", expect->priority >= 0, (double)expect->priority,
                                   reading->priority, ""};
        text_format(one.wish, sizeof one.wish, "priority %.0f", one.limit);
    } else if (topic == CONGESTION_OF_BYSTANDER) {
        one = (struct expectation){"min_bystander_ratio", expect->min_bystander_ratio >= 0,
                                   expect->min_bystander_ratio, reading->bystander_ratio, ""};
        text_format(one.wish, sizeof one.wish, "the bystanders to keep %.0f%% of their rate",
                    100 * one.limit);
    } else if (one.given) {
        text_copy(one.wish, sizeof one.wish, wishes[expect->control]);
    }
    return one;
}

/* A resume does not run again the rounds that failed it. Lent; NULL when there is none. */
static json_t *find_earlier_failure(const struct sweep *sweep, uint32_t rail, const char *name)
{
    size_t index = 0;
    json_t *check = NULL;
    json_array_foreach (sweep->resumed.checks, index, check)
        if (strcmp(wire_text(check, "verdict"), verdict_name(VERDICT_FAIL)) == 0 &&
            strcmp(wire_text(check, "name"), name) == 0 &&
            strcmp(wire_text(check, "rail"), sweep->matrix.rails[rail].name) == 0)
            return check;
    return NULL;
}

static enum verdict check_topic(const struct sweep *sweep, uint32_t rail,
                                enum congestion_topic topic,
                                const struct congestion_reading *reading, json_t *checks)
{
    struct expectation one =
        expectation_of(&sweep->request.fields.expect.congestion, topic, reading);
    char detail[DETAIL_BYTES] = "At ";
    if (!one.given)
        return VERDICT_PASS;
    json_t *earlier = find_earlier_failure(sweep, rail, one.name);
    if (earlier) {
        json_array_append(checks, earlier);
        return VERDICT_FAIL;
    }
    explain_port(detail, sweep, target_port(sweep, rail));
    text_append(detail, sizeof detail, ", the sweep expected %s. %s", one.wish,
                reading->text[topic]);
    // clang-format off
    json_array_append_new(checks, json_pack("{ss ss ss so so sn sn ss so}",
        "name", one.name,
        "rail", sweep->matrix.rails[rail].name,
        "to_rail", sweep->matrix.rails[rail].name,
        "limit", wire_real(one.limit),
        "measured", wire_real(one.measured),
        "baseline", "median",
        "verdict", verdict_name(reading->verdicts[topic]),
        "detail", write_sentences(detail)));
    // clang-format on
    return reading->verdicts[topic];
}

enum verdict sweep_congestion_check(const struct sweep *sweep, json_t *checks)
{
    struct congestion_reading reading;
    enum verdict worst = VERDICT_PASS;
    for (uint32_t rail = 0; rail < sweep->matrix.rail_count; rail++) {
        if (!read_rail(sweep, rail, &reading))
            continue;
        for (int topic = 0; topic < CONGESTION_TOPICS; topic++)
            worst = verdict_worse(worst, check_topic(sweep, rail, topic, &reading, checks));
    }
    return worst;
}
