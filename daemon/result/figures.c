#include "result/figures.h"

#include <math.h>

#include "base/number.h"
#include "base/wire_values.h"
#include "request/outline.h"
#include "result/rules.h"

/* Of what the best get. */
#define SLOW_LABEL_RATIO 0.5

/* One direction's two ends. Either may have no lanes, for want of a report. */
struct flow_view {
    const struct figures_input *input;
    struct plan outline;
    const struct end_report *ends[2]; /* by enum end */
    int64_t offsets_ns[2];
    enum end measuring;
};

struct tally {
    int64_t messages;
    double messages_per_s; /* 0 when nothing was measured */
    struct figures_span span;
};

static const struct lane_report *lane_of(const struct end_report *end, size_t worker)
{
    static const struct lane_report none;
    return worker < end->lane_count ? &end->lanes[worker] : &none;
}

static struct counts sum_lanes(const struct end_report *end)
{
    struct counts sum = {0};
    for (size_t i = 0; i < end->lane_count; i++)
        counts_add(&sum, &end->lanes[i].counts);
    return sum;
}

static void widen(struct figures_span *span, struct figures_span other)
{
    if (!other.end_ns)
        return;
    span->start_ns = span->end_ns ? number_min(span->start_ns, other.start_ns) : other.start_ns;
    span->end_ns = span->end_ns ? number_max(span->end_ns, other.end_ns) : other.end_ns;
}

static int64_t length_of(struct figures_span span)
{
    return span.end_ns - span.start_ns;
}

static struct figures_span lane_span(const struct flow_view *view, enum end end, size_t worker)
{
    const struct lane_report *lane = lane_of(view->ends[end], worker);
    if (!lane->opened_ns)
        return (struct figures_span){0};
    return (struct figures_span){lane->opened_ns + view->offsets_ns[end],
                                 lane->closed_ns + view->offsets_ns[end]};
}

/* A counted run's window begins with its first post, which only the sender's clock saw; it ends
 * when the sender hears that the last message arrived. If that news was lost, the receiver's own
 * span from first to last arrival may be the longer, and stands instead. */
static struct figures_span window_of(const struct flow_view *view, size_t first, size_t count)
{
    struct figures_span spans[2] = {{0}, {0}};
    for (size_t worker = first; worker < first + count; worker++)
        for (int end = END_ACTIVE; end <= END_PASSIVE; end++)
            widen(&spans[end], lane_span(view, end, worker));
    bool counted = view->input->request->iterations > 0;
    if (counted && length_of(spans[END_ACTIVE]) > length_of(spans[view->measuring]))
        return spans[END_ACTIVE];
    return spans[view->measuring];
}

static struct tally tally_lane(const struct flow_view *view, size_t worker)
{
    struct tally tally = {
        .messages = (int64_t)lane_of(view->ends[view->measuring], worker)->messages,
        .span = window_of(view, worker, 1),
    };
    if (tally.messages <= 0 || length_of(tally.span) <= 0)
        return (struct tally){0};
    tally.messages_per_s = (double)tally.messages / clock_seconds(length_of(tally.span));
    return tally;
}

/* In a timed run every worker keeps sending until all windows have closed, so their rates add up,
 * and each window keeps its own exact edges. */
static struct tally tally_flow(const struct flow_view *view)
{
    size_t threads = view->outline.threads;
    struct tally sum = {.span = window_of(view, 0, threads)};
    for (size_t worker = 0; worker < threads; worker++) {
        struct tally lane = tally_lane(view, worker);
        sum.messages += lane.messages;
        sum.messages_per_s += lane.messages_per_s;
    }
    if (!sum.messages)
        return (struct tally){0};
    if (view->input->request->iterations > 0)
        sum.messages_per_s = (double)sum.messages / clock_seconds(length_of(sum.span));
    return sum;
}

static json_t *count_or_null(bool known, int64_t count)
{
    return known ? json_integer(count) : json_null();
}

static json_t *rates_to_json(const struct flow_view *view, struct tally tally)
{
    int64_t size = view->input->size;
    bool proven = plan_proves_delivery(&view->outline);
    bool known = proven && tally.messages_per_s > 0;
    double messages_per_s = tally.messages_per_s > 0 ? tally.messages_per_s : NAN;
    double bits_per_s = messages_per_s * (double)size * 8;
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}", "bits_per_s",
                     wire_real(known ? bits_per_s : NAN), "messages_per_s",
                     wire_real(known ? messages_per_s : NAN), "bytes",
                     count_or_null(known, tally.messages * size), "messages",
                     count_or_null(known, tally.messages), "window_s",
                     wire_real((double)tally.messages / messages_per_s), "offered_bits_per_s",
                     wire_real(proven ? NAN : bits_per_s));
}

/* A round trip counts as received when its reply is. */
static enum end receiving_end(const struct flow_view *view)
{
    return plan_streams(&view->outline) ? END_PASSIVE : END_ACTIVE;
}

/* NaN when it cannot be known. Round trips that were given up before time ran out are lost too;
 * each thread may have had one more under way. */
static double count_lost(const struct flow_view *view, int64_t posted, int64_t received)
{
    const struct plan *outline = &view->outline;
    if (!view->ends[END_ACTIVE]->lane_count || !view->ends[END_PASSIVE]->lane_count ||
        !plan_counts_arrivals(outline) || !plan_is_lossy(outline))
        return NAN;
    if (view->input->ending == FIGURES_SETTLED)
        return (double)number_max(posted - received, 0);
    if (view->input->ending == FIGURES_OUT_OF_TIME && !plan_streams(outline))
        return (double)number_max(posted - received - outline->threads, 0);
    return NAN;
}

static void add_counts(json_t *json, const struct flow_view *view, struct counts sent,
                       struct counts arrived)
{
    int64_t posted = (int64_t)sent.posted;
    int64_t completed = (int64_t)sent.completed;
    int64_t received = (int64_t)arrived.received;
    bool sender = view->ends[END_ACTIVE]->lane_count > 0;
    bool receiver =
        view->ends[receiving_end(view)]->lane_count > 0 && plan_counts_arrivals(&view->outline);
    double lost = count_lost(view, posted, received);
    json_object_update_new(
        json,
        json_pack("{s:o, s:o, s:o, s:o, s:o}", "posted", count_or_null(sender, posted), "completed",
                  count_or_null(sender, completed), "received", count_or_null(receiver, received),
                  "lost", isnan(lost) ? json_null() : json_integer((json_int_t)lost), "loss_ratio",
                  wire_real(lost / (double)posted)));
}

static json_t *threads_to_json(const struct flow_view *view)
{
    json_t *threads = json_array();
    for (size_t worker = 0; worker < view->outline.threads; worker++)
        json_array_append_new(threads, rates_to_json(view, tally_lane(view, worker)));
    return threads;
}

static int64_t label_messages(const struct flow_view *view, size_t index)
{
    return (int64_t)view->ends[view->measuring]->labels[index].messages;
}

static json_t *label_to_json(const struct flow_view *view, size_t index, struct tally flow)
{
    const struct label_report *sent = &view->ends[END_ACTIVE]->labels[index];
    int64_t messages = label_messages(view, index);
    double share = (double)messages / (double)flow.messages;
    json_t *label = rates_to_json(view, (struct tally){messages, flow.messages_per_s * share, {0}});
    if (!messages && flow.messages && plan_proves_delivery(&view->outline))
        json_object_update_new(label, json_pack("{s:f, s:f, s:i, s:i}", "bits_per_s", 0.0,
                                                "messages_per_s", 0.0, "bytes", 0, "messages", 0));
    add_counts(label, view, sent->counts, view->ends[receiving_end(view)]->labels[index].counts);
    double mean_ns = sent->round_trips_ns / (double)messages;
    if (!view->outline.verb->fetches)
        mean_ns /= 2;
    json_object_update_new(
        label, json_pack("{s:i, s:o}", "flow_label", view->outline.flow_labels[index], "mean_ns",
                         wire_real(plan_streams(&view->outline) ? NAN : mean_ns)));
    return label;
}

static json_t *settings_to_json(const struct flow_settings *settings)
{
    if (!settings->known)
        return json_null();
    return json_pack("{s:i, s:i, s:i, s:i, s:s?}", "depth", settings->depth, "batch",
                     settings->batch, "signal_every", settings->signal_every, "inline",
                     settings->inline_bytes, "posting",
                     request_choice_name("posting", (int)settings->posting));
}

static json_t *latency_to_json(const struct latency_report *report,
                               const struct latency_figures *figures)
{
    if (!report->samples)
        return json_null();
    json_t *bins = json_array();
    for (size_t i = 0; i < report->bin_count; i++) {
        const struct latency_bin *bin = &report->bins[i];
        json_array_append_new(bins, json_pack("{s:f, s:f, s:I}", "from_ns", bin->from_ns, "to_ns",
                                              bin->to_ns, "count", (json_int_t)bin->count));
    }
    json_t *kept = report->kept_count ? json_array() : NULL;
    for (size_t i = 0; i < report->kept_count; i++)
        json_array_append_new(kept, json_integer((json_int_t)report->kept_ns[i]));
    // clang-format off
    return json_pack("{s:s, s:I, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o*}",
        "definition", latency_definition(figures),
        "samples", (json_int_t)report->samples,
        "min_ns", wire_real(report->min_ns),
        "p50_ns", wire_real(report->p50_ns),
        "p90_ns", wire_real(report->p90_ns),
        "p99_ns", wire_real(report->p99_ns),
        "p999_ns", wire_real(report->p999_ns),
        "max_ns", wire_real(report->max_ns),
        "mean_ns", wire_real(report->mean_ns),
        "stdev_ns", wire_real(report->stdev_ns),
        "histogram", bins,
        "samples_ns", kept);
    // clang-format on
}

static struct latency_figures read_latency(const struct latency_report *report,
                                           const struct plan *outline)
{
    double per_round_trip = outline->verb->fetches ? 1 : 2;
    if (!report->samples)
        return (struct latency_figures){0, per_round_trip, NAN, NAN, NAN, NAN};
    return (struct latency_figures){(double)report->samples, per_round_trip, report->min_ns,
                                    report->p50_ns,          report->p90_ns, report->p99_ns};
}

/* A read waits for the responder's room, whatever the depth. */
static double in_flight_bytes(const struct flow_view *view)
{
    const struct request *request = view->input->request;
    double depth = lane_of(view->ends[END_ACTIVE], 0)->depth;
    if (view->outline.verb->fetches && request->outstanding_reads > 0)
        depth = fmin(depth, (double)request->outstanding_reads);
    return transport_of(request->transport)->sockets
               ? NAN
               : depth * (double)request->qps * (double)view->input->size;
}

/* The longest of its threads'. */
static double lead_s(const struct flow_view *view, struct tally tally)
{
    int64_t longest_ns = 0;
    const struct end_report *end = view->ends[view->measuring];
    for (size_t i = 0; i < end->lane_count; i++)
        longest_ns = number_max(longest_ns, end->lanes[i].lead_ns);
    bool timed = plan_streams(&view->outline) && view->input->request->iterations <= 0;
    return timed && tally.messages ? clock_seconds(longest_ns) : NAN;
}

static unsigned label_qps(const struct plan *outline, unsigned index)
{
    return (outline->qps - index + outline->flow_label_count - 1) / outline->flow_label_count;
}

/* A run that ended before its window opened goes by what had completed. */
static uint64_t find_slow_labels(const struct flow_view *view, struct tally tally)
{
    const struct end_report *active = view->ends[END_ACTIVE];
    unsigned count = view->outline.flow_label_count;
    float shares[PLAN_MAX_FLOW_LABELS];
    float sorted[PLAN_MAX_FLOW_LABELS];
    for (unsigned i = 0; i < count; i++) {
        int64_t messages =
            tally.messages ? label_messages(view, i) : (int64_t)active->labels[i].counts.completed;
        sorted[i] = shares[i] = (float)messages / (float)label_qps(&view->outline, i);
    }
    double best = rules_best_quarter(sorted, count);
    bool comparable = rules_enough_to_compare(best, lane_of(active, 0)->signal_every);
    bool all_had_turns = rules_gave_each_a_turn(best, lane_of(active, 0)->depth);
    uint64_t slow = 0;
    for (unsigned i = 0; i < count; i++)
        if (comparable ? shares[i] < SLOW_LABEL_RATIO * best : all_had_turns && shares[i] <= 0)
            slow |= UINT64_C(1) << i;
    return slow;
}

static uint64_t find_lossy_labels(const struct flow_view *view)
{
    uint64_t lossy = 0;
    for (unsigned i = 0; i < view->outline.flow_label_count; i++) {
        int64_t posted = (int64_t)view->ends[END_ACTIVE]->labels[i].counts.posted;
        int64_t received = (int64_t)view->ends[receiving_end(view)]->labels[i].counts.received;
        if (count_lost(view, posted, received) > RULES_MAX_LOSS_RATIO * (double)posted)
            lossy |= UINT64_C(1) << i;
    }
    return lossy;
}

static uint64_t find_failed_labels(const struct flow_view *view, struct tally tally)
{
    unsigned count = view->outline.flow_label_count;
    if (count < 2)
        return 0;
    uint64_t lossy = find_lossy_labels(view);
    return (plan_streams(&view->outline) ? find_slow_labels(view, tally) : 0) |
           ((unsigned)__builtin_popcountll(lossy) < count ? lossy : 0);
}

static void read_figures(const struct flow_view *view, struct tally tally,
                         struct flow_figures *figures)
{
    const struct plan *outline = &view->outline;
    const struct end_report *active = view->ends[END_ACTIVE];
    const struct lane_report *first = lane_of(active, 0);
    int64_t posted = (int64_t)sum_lanes(active).posted;
    figures->posted = (double)posted;
    figures->lost =
        count_lost(view, posted, (int64_t)sum_lanes(view->ends[receiving_end(view)]).received);
    figures->latency = read_latency(&active->latency, outline);
    figures->lead_s = lead_s(view, tally);
    figures->failed_labels = find_failed_labels(view, tally);
    figures->settings =
        (struct flow_settings){active->lane_count > 0 && !plan_transport(outline)->sockets,
                               first->depth,
                               first->batch,
                               first->signal_every,
                               first->inline_bytes,
                               first->posting};
    if (!tally.messages)
        return;
    figures->window_s = (double)tally.messages / tally.messages_per_s;
    for (size_t i = 0; i < outline->threads; i++)
        figures->standstill_s =
            fmax(figures->standstill_s, clock_seconds(lane_of(active, i)->standstill_ns));
    if (plan_proves_delivery(outline))
        figures->messages = (double)tally.messages;
    if (!plan_streams(outline) || !plan_proves_delivery(outline))
        return;
    double bits = (double)view->input->size * 8;
    double worst = view->ends[view->measuring]->worst_second;
    figures->bits_per_s = tally.messages_per_s * bits;
    if (!isnan(worst) || figures->window_s >= 1)
        figures->worst_second_bits_per_s = fmin(worst, tally.messages_per_s) * bits;
    figures->round = first->signal_every;
    figures->in_flight_bytes = in_flight_bytes(view);
    for (unsigned i = 0; i < outline->flow_label_count; i++)
        figures->label_messages[i] = (float)label_messages(view, i) / (float)label_qps(outline, i);
}

/* The sender finds the peak. It takes a lost message for delivered, and on TCP one in its socket.
 */
static double peak_bits_per_s(const struct flow_view *view, const struct flow_figures *figures)
{
    if (isnan(figures->bits_per_s) || plan_transport(&view->outline)->sockets)
        return NAN;
    bool all_arrived = !plan_is_lossy(&view->outline) || figures->lost == 0;
    double peak = view->ends[END_ACTIVE]->peak * (double)view->input->size * 8;
    return fmax(all_arrived ? peak : 0, figures->bits_per_s);
}

static json_t *flow_to_json(const struct flow_view *view, enum direction direction,
                            struct tally tally, const struct flow_figures *figures)
{
    json_t *flow = rates_to_json(view, tally);
    const struct end_report *active = view->ends[END_ACTIVE];
    add_counts(flow, view, sum_lanes(active), sum_lanes(view->ends[receiving_end(view)]));
    json_t *labels = json_array();
    for (size_t i = 0; i < view->outline.flow_label_count; i++)
        json_array_append_new(labels, label_to_json(view, i, tally));
    // clang-format off
    json_object_update_new(flow, json_pack("{s:o, s:o, s:o, s:n, s:n, s:o, s:O, s:o, s:o, s:o}",
        "peak_bits_per_s", wire_real(peak_bits_per_s(view, figures)),
        "worst_second_bits_per_s", wire_real(figures->worst_second_bits_per_s),
        "lead_s", wire_real(figures->lead_s),
        "overlap_ratio",
        "disturbance",
        "latency", latency_to_json(&active->latency, &figures->latency),
        "intervals", view->input->intervals[direction],
        "settings", settings_to_json(&figures->settings),
        "threads", threads_to_json(view),
        "flow_labels", labels));
    // clang-format on
    return flow;
}

static struct flow_view view_of(const struct figures_input *input, enum direction direction)
{
    struct flow_view view = {.input = input, .outline = request_outline(input->request)};
    enum role active = request_active_role(input->request, direction);
    for (int end = END_ACTIVE; end <= END_PASSIVE; end++) {
        enum role role = end == END_ACTIVE ? active : !active;
        view.ends[end] = &input->reports[role]->ends[end];
        view.offsets_ns[end] = role == ROLE_REMOTE ? input->clock_offset_ns : 0;
    }
    view.measuring = plan_end_measures(&view.outline, END_ACTIVE) ? END_ACTIVE : END_PASSIVE;
    return view;
}

static void add_idle_latency(json_t *flow, const struct flow_view *view, enum direction direction,
                             struct flow_figures *figures)
{
    const struct run_report *idle =
        view->input->idle_reports[request_active_role(view->input->request, direction)];
    if (!idle)
        return;
    const struct latency_report *report = &idle->ends[END_ACTIVE].latency;
    figures->idle_latency = read_latency(report, &view->outline);
    json_object_set_new(flow, "idle_latency", latency_to_json(report, &figures->idle_latency));
}

static json_t *overlap_ratio(struct figures_span own, struct figures_span other)
{
    int64_t shared =
        number_min(own.end_ns, other.end_ns) - number_max(own.start_ns, other.start_ns);
    return wire_real((double)number_max(shared, 0) / (double)length_of(own));
}

static struct host_figures read_host(const struct run_report *report)
{
    struct host_figures host = {.delays = report->delays, .throttled_ns = report->throttled_ns};
    for (const struct end_report *end = report->ends; end < report->ends + 2; end++)
        for (size_t i = 0; i < end->lane_count; i++)
            host.cpu_bound |= end->lanes[i].cpu_bound;
    return host;
}

json_t *figures_of_run(const struct figures_input *input, struct run_figures *run,
                       struct figures_span *span)
{
    *run = (struct run_figures){
        input->size,
        {FLOW_UNMEASURED, FLOW_UNMEASURED},
        {read_host(input->reports[ROLE_LOCAL]), read_host(input->reports[ROLE_REMOTE])}};
    const struct request *request = input->request;
    json_t *flows[2] = {NULL, NULL};
    struct tally tallies[2] = {{0}, {0}};
    double total = 0;
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        if (!request_has_direction(request, direction))
            continue;
        struct flow_view view = view_of(input, direction);
        tallies[direction] = tally_flow(&view);
        read_figures(&view, tallies[direction], &run->flows[direction]);
        flows[direction] =
            flow_to_json(&view, direction, tallies[direction], &run->flows[direction]);
        add_idle_latency(flows[direction], &view, direction, &run->flows[direction]);
        total += isnan(run->flows[direction].messages)
                     ? NAN
                     : tallies[direction].messages_per_s * (double)input->size * 8;
        widen(span, tallies[direction].span);
    }
    for (int i = 0; i < 2 && request->iterations > 0 && request->direction == DIRECTION_BOTH; i++)
        json_object_set_new(flows[i], "overlap_ratio",
                            overlap_ratio(tallies[i].span, tallies[!i].span));
    return json_pack("{s:I, s:o?, s:o?, s:{s:o}}", "size_bytes", input->size, "forward",
                     flows[DIRECTION_FORWARD], "reverse", flows[DIRECTION_REVERSE], "total",
                     "bits_per_s", wire_real(total));
}

int64_t figures_posted(const struct run_report *const reports[2])
{
    return (int64_t)(sum_lanes(&reports[ROLE_LOCAL]->ends[END_ACTIVE]).posted +
                     sum_lanes(&reports[ROLE_REMOTE]->ends[END_ACTIVE]).posted);
}

int64_t figures_completed(const struct run_report *const reports[2])
{
    return (int64_t)(sum_lanes(&reports[ROLE_LOCAL]->ends[END_ACTIVE]).completed +
                     sum_lanes(&reports[ROLE_REMOTE]->ends[END_ACTIVE]).completed);
}

int64_t figures_received(const struct run_report *const reports[2])
{
    return (int64_t)(sum_lanes(&reports[ROLE_LOCAL]->ends[END_PASSIVE]).received +
                     sum_lanes(&reports[ROLE_REMOTE]->ends[END_PASSIVE]).received);
}
