#include "result/label_paths.h"

#include "base/address.h"
#include "base/number.h"
#include "base/text.h"
#include "result/figures.h"

#define NAMED_LABELS 8

const char *label_paths_name(const struct probed_labels *labels, uint64_t set, char *out,
                             size_t size)
{
    size_t count = 0;
    text_format(out, size, "flow label%s", set & (set - 1) ? "s" : "");
    for (size_t i = 0; i < labels->count; i++)
        if (set >> i & 1 && ++count <= NAMED_LABELS)
            text_append(out, size, "%s %u", count > 1 ? "," : "", labels->items[i]);
    if (count > NAMED_LABELS)
        text_append(out, size, " and %zu more", count - NAMED_LABELS);
    return out;
}

/* A trace may be a peer's. */
static int count_hops(const struct trace *trace)
{
    return (int)number_min(trace->count, TOPOLOGY_MAX_HOPS);
}

const struct in6_addr *label_paths_last_answer(const struct trace *trace)
{
    for (int hop = count_hops(trace); hop-- > 0;)
        if (!IN6_IS_ADDR_UNSPECIFIED(&trace->hops[hop]))
            return &trace->hops[hop];
    return NULL;
}

json_t *label_paths_unmeasured_run(const struct label_paths *paths, const struct request *request)
{
    static const struct run_report none;
    struct request labelled = *request;
    labelled.flow_label.count = paths->labels.count;
    for (size_t i = 0; i < paths->labels.count; i++)
        labelled.flow_label.items[i] = paths->labels.items[i];
    json_t *intervals = json_array();
    struct figures_input input = {.request = &labelled,
                                  .size = request->size_bytes.items[0],
                                  .reports = {&none, &none},
                                  .intervals = {intervals, intervals},
                                  .ending = FIGURES_CUT_SHORT};
    json_t *run = figures_of_run(&input, &(struct run_figures){0}, &(struct figures_span){0});
    json_decref(intervals);
    return run;
}

static json_t *write_hops(const struct label_paths *paths, enum direction direction, size_t index)
{
    const struct trace *traces = index < paths->labels.count ? paths->traces[direction] : NULL;
    int count = traces ? count_hops(&traces[index]) : 0;
    json_t *hops = count || paths->direct >> index & 1 ? json_array() : json_null();
    for (int i = 0; i < count; i++) {
        const struct in6_addr *hop = &traces[index].hops[i];
        char text[INET6_ADDRSTRLEN];
        json_array_append_new(hops, IN6_IS_ADDR_UNSPECIFIED(hop)
                                        ? json_null()
                                        : json_string(address_ip_format(hop, text)));
    }
    return hops;
}

json_t *label_paths_annotate(const struct label_paths *paths, enum direction direction,
                             const json_t *entries)
{
    json_t *annotated = json_array();
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_copy(json_array_get(entries, i));
        json_object_update_new(entry,
                               json_pack("{s:b, s:o}", "blocked", (int)(paths->blocked >> i & 1),
                                         "hops", write_hops(paths, direction, i)));
        json_array_append_new(annotated, entry);
    }
    return annotated;
}
