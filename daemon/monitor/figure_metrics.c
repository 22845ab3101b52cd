#include "monitor/figure_metrics.h"

#include "base/text.h"

static double bytes_per_s(const struct summary_flow *flow)
{
    return flow->bits_per_s / 8;
}

static double p50_s(const struct summary_flow *flow)
{
    return flow->p50_ns / 1e9;
}

static double p99_s(const struct summary_flow *flow)
{
    return flow->p99_ns / 1e9;
}

static double loss_ratio(const struct summary_flow *flow)
{
    return flow->loss_ratio;
}

static const struct figure {
    const char *name;
    double (*value)(const struct summary_flow *flow);
    bool is_latency;
    const char *help;
} figures[] = {
    {"throughput_bytes_per_second", bytes_per_s, false, "Payload delivered in one direction."},
    {"latency_p50_seconds", p50_s, true, "Median latency."},
    {"latency_p99_seconds", p99_s, true, "99th percentile of latency."},
    {"loss_ratio", loss_ratio, false, "Share of messages lost, on UD and UC."},
};

static void expose_figure(struct exposition *out, const struct figure *figure,
                          const struct test_summary *summary, bool labelled)
{
    for (int way = DIRECTION_FORWARD; way <= DIRECTION_REVERSE; way++)
        exposition_sample(out, figure->value(&summary->flows[way]), "peer",
                          labelled ? summary->peer : "", "rail",
                          labelled ? summary->ends[ROLE_LOCAL].rail : "", "kind",
                          labelled ? request_choice_name("kind", summary->kind) : "", "direction",
                          request_choice_name("direction", way), "definition",
                          figure->is_latency ? summary->latency_definition : "", NULL);
}

void figure_metrics_expose(struct exposition *out, const char *prefix,
                           const struct test_summary *summaries, size_t count, bool labelled)
{
    char name[sizeof out->name];
    for (const struct figure *figure = figures; figure < figures + ARRAY_LENGTH(figures);
         figure++) {
        text_format(name, sizeof name, "%s_%s", prefix, figure->name);
        exposition_family(out, name, figure->help);
        for (size_t i = 0; i < count; i++)
            expose_figure(out, figure, &summaries[i], labelled);
    }
    text_format(name, sizeof name, "%s_message_size_bytes", prefix);
    exposition_family(out, name, "The message size that the figures are for.");
    for (const struct test_summary *summary = summaries; summary < summaries + count; summary++)
        exposition_sample(out, summary->size_bytes, "peer", labelled ? summary->peer : "", "rail",
                          labelled ? summary->ends[ROLE_LOCAL].rail : "", "kind",
                          labelled ? request_choice_name("kind", summary->kind) : "", NULL);
}
