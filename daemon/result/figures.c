#include "result/figures.h"

#include <math.h>

#include "base/number.h"
#include "base/wire_values.h"
#include "request/outline.h"

/* One direction's two ends. Either report may be missing. */
struct flow_view {
    const struct figures_input *input;
    struct plan outline;
    const json_t *ends[2]; /* by enum end */
    int64_t offsets_ns[2];
    enum end measuring;
};

struct tally {
    int64_t messages;
    double messages_per_s; /* 0 when nothing was measured */
    struct figures_span span;
};

static const json_t *end_of(const json_t *report, enum end end)
{
    const json_t *json = json_array_get(json_object_get(report, "ends"), end);
    return json_is_object(json) ? json : NULL;
}

static const json_t *item_of(const json_t *end, const char *list, size_t index)
{
    return json_array_get(json_object_get(end, list), index);
}

static int64_t sum_lanes(const json_t *end, const char *key)
{
    int64_t sum = 0;
    size_t i;
    const json_t *lane;
    json_array_foreach (json_object_get(end, "lanes"), i, lane)
        __builtin_add_overflow(sum, wire_integer(lane, key), &sum);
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
    const json_t *lane = item_of(view->ends[end], "lanes", worker);
    if (!wire_integer(lane, "opened_ns"))
        return (struct figures_span){0};
    return (struct figures_span){wire_integer(lane, "opened_ns") + view->offsets_ns[end],
                                 wire_integer(lane, "closed_ns") + view->offsets_ns[end]};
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
        .messages = wire_integer(item_of(view->ends[view->measuring], "lanes", worker), "messages"),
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

static void add_counts(json_t *json, const struct flow_view *view, int64_t posted,
                       int64_t completed, int64_t received)
{
    const struct plan *outline = &view->outline;
    bool sender = view->ends[END_ACTIVE] != NULL;
    bool receiver = view->ends[receiving_end(view)] && plan_counts_arrivals(outline);
    bool loses = sender && receiver && plan_is_lossy(outline) && view->input->settled;
    int64_t lost = number_max(posted - received, 0);
    json_object_update_new(
        json, json_pack("{s:o, s:o, s:o, s:o, s:o}", "posted", count_or_null(sender, posted),
                        "completed", count_or_null(sender, completed), "received",
                        count_or_null(receiver, received), "lost", count_or_null(loses, lost),
                        "loss_ratio", wire_real(loses ? (double)lost / (double)posted : NAN)));
}

static json_t *threads_to_json(const struct flow_view *view)
{
    json_t *threads = json_array();
    for (size_t worker = 0; worker < view->outline.threads; worker++)
        json_array_append_new(threads, rates_to_json(view, tally_lane(view, worker)));
    return threads;
}

static json_t *label_to_json(const struct flow_view *view, size_t index, struct tally flow)
{
    const json_t *sent = item_of(view->ends[END_ACTIVE], "labels", index);
    const json_t *arrived = item_of(view->ends[receiving_end(view)], "labels", index);
    int64_t messages =
        wire_integer(item_of(view->ends[view->measuring], "labels", index), "messages");
    double share = (double)messages / (double)flow.messages;
    json_t *label = rates_to_json(view, (struct tally){messages, flow.messages_per_s * share, {0}});
    add_counts(label, view, wire_integer(sent, "posted"), wire_integer(sent, "completed"),
               wire_integer(arrived, "received"));
    double mean_ns = wire_number(sent, "round_trips_ns") / (double)messages;
    if (!view->outline.verb->fetches)
        mean_ns /= 2;
    json_object_update_new(
        label, json_pack("{s:i, s:o}", "flow_label", view->outline.flow_labels[index], "mean_ns",
                         wire_real(plan_streams(&view->outline) ? NAN : mean_ns)));
    return label;
}

static json_t *settings_to_json(const struct flow_view *view)
{
    const json_t *lane = item_of(view->ends[END_ACTIVE], "lanes", 0);
    if (!lane || view->outline.transport == TRANSPORT_TCP)
        return json_null();
    return json_pack("{s:I, s:I, s:I, s:I}", "depth", wire_integer(lane, "depth"), "batch",
                     wire_integer(lane, "batch"), "signal_every",
                     wire_integer(lane, "signal_every"), "inline", wire_integer(lane, "inline"));
}

static json_t *flow_to_json(const struct flow_view *view, enum direction direction,
                            struct tally tally)
{
    json_t *flow = rates_to_json(view, tally);
    const json_t *active = view->ends[END_ACTIVE];
    add_counts(flow, view, sum_lanes(active, "posted"), sum_lanes(active, "completed"),
               sum_lanes(view->ends[receiving_end(view)], "received"));
    json_t *labels = json_array();
    for (size_t i = 0; i < view->outline.flow_label_count; i++)
        json_array_append_new(labels, label_to_json(view, i, tally));
    json_t *intervals =
        json_object_get(view->input->intervals, request_choice_name("direction", direction));
    json_object_update_new(flow,
                           json_pack("{s:n, s:O?, s:o, s:o, s:o, s:o}", "overlap_ratio", "latency",
                                     json_object_get(active, "latency"), "intervals",
                                     intervals ? json_incref(intervals) : json_array(), "settings",
                                     settings_to_json(view), "threads", threads_to_json(view),
                                     "flow_labels", labels));
    return flow;
}

static struct flow_view view_of(const struct figures_input *input, enum direction direction)
{
    struct flow_view view = {.input = input, .outline = request_outline(input->request)};
    enum role active = request_active_role(input->request, direction);
    for (int end = END_ACTIVE; end <= END_PASSIVE; end++) {
        enum role role = end == END_ACTIVE ? active : !active;
        view.ends[end] = end_of(input->reports[role], end);
        view.offsets_ns[end] = role == ROLE_REMOTE ? input->clock_offset_ns : 0;
    }
    view.measuring = plan_end_measures(&view.outline, END_ACTIVE) ? END_ACTIVE : END_PASSIVE;
    return view;
}

static json_t *overlap_ratio(struct figures_span own, struct figures_span other)
{
    int64_t shared =
        number_min(own.end_ns, other.end_ns) - number_max(own.start_ns, other.start_ns);
    return wire_real((double)number_max(shared, 0) / (double)length_of(own));
}

json_t *figures_of_run(const struct figures_input *input, struct figures_span *span)
{
    const struct request *request = input->request;
    json_t *flows[2] = {NULL, NULL};
    struct tally tallies[2] = {{0}, {0}};
    double total = 0;
    for (int direction = DIRECTION_FORWARD; direction <= DIRECTION_REVERSE; direction++) {
        if (!request_has_direction(request, direction))
            continue;
        struct flow_view view = view_of(input, direction);
        tallies[direction] = tally_flow(&view);
        flows[direction] = flow_to_json(&view, direction, tallies[direction]);
        const json_t *rate = json_object_get(flows[direction], "bits_per_s");
        total += json_is_number(rate) ? json_number_value(rate) : NAN;
        widen(span, tallies[direction].span);
    }
    for (int i = 0; i < 2 && request->iterations > 0 && request->direction == DIRECTION_BOTH; i++)
        json_object_set_new(flows[i], "overlap_ratio",
                            overlap_ratio(tallies[i].span, tallies[!i].span));
    return json_pack("{s:I, s:o?, s:o?, s:{s:o}}", "size_bytes", input->size, "forward",
                     flows[DIRECTION_FORWARD], "reverse", flows[DIRECTION_REVERSE], "total",
                     "bits_per_s", wire_real(total));
}

int64_t figures_posted(const json_t *const reports[2])
{
    return sum_lanes(end_of(reports[ROLE_LOCAL], END_ACTIVE), "posted") +
           sum_lanes(end_of(reports[ROLE_REMOTE], END_ACTIVE), "posted");
}

bool figures_cpu_bound(const json_t *report)
{
    size_t i;
    const json_t *lane;
    for (int end = END_ACTIVE; end <= END_PASSIVE; end++)
        json_array_foreach (json_object_get(end_of(report, end), "lanes"), i, lane)
            if (wire_flag(lane, "cpu_bound"))
                return true;
    return false;
}
