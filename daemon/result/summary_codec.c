/* The members of a summary, for base/codec.h. */
#include "result/summary.h"

// clang-format off
static const struct codec_member check_members[] = {
    CODEC_ENUM(struct summary_check, name, CHECK_NAME_COUNT),
    CODEC_ENUM(struct summary_check, verdict, VERDICT_COUNT),
    CODEC_VALUE(struct summary_check, by_default),
    CODEC_ENUM(struct summary_check, excuse, DISTURBANCE_COUNT),
    {0},
};

#define FLOW(member) CODEC_FIGURE(struct summary_flow, member)
static const struct codec_member flow_members[] = {
    FLOW(bits_per_s), FLOW(worst_second_bits_per_s), FLOW(p50_ns), FLOW(p99_ns), FLOW(loss_ratio),
    FLOW(lost), FLOW(messages), FLOW(round), FLOW(window_s), FLOW(lead_s),
    FLOW(idle_p50_ns), FLOW(idle_p99_ns), FLOW(load_bits_per_s),
    CODEC_ONE(struct summary_flow, check, CODEC_OF(check_members)),
    CODEC_ENUM(struct summary_flow, disturbance.cause, DISTURBANCE_COUNT),
    CODEC_ENUM(struct summary_flow, disturbance.side, FAULT_SIDE_PATH + 1),
    CODEC_VALUE(struct summary_flow, disturbance.ratio),
    CODEC_BITS(struct summary_flow, failed_labels),
    {0},
};

static const struct codec_member rise_members[] = {
    CODEC_VALUE(struct summary_rise, counter), CODEC_VALUE(struct summary_rise, count), {0},
};

#define END(member) CODEC_VALUE(struct summary_end, member)
const struct codec_member summary_end_members[] = {
    END(device), END(port), END(rail), END(counted), END(busy),
    CODEC_ARRAY(struct summary_end, rises, CODEC_OF(rise_members)), {0},
};

#define VALUE(member) CODEC_VALUE(struct test_summary, member)
#define FIGURE(member) CODEC_FIGURE(struct test_summary, member)
const struct codec_member summary_members[] = {
    /* Left out, it would read as a pass. */
    CODEC_ONE(struct test_summary, verdict, CODEC_FORM_UINT32, VERDICT_COUNT, .required = true),
    CODEC_ENUM(struct test_summary, fault, FAULT_CODE_COUNT),
    CODEC_ENUM(struct test_summary, side, FAULT_SIDE_PATH + 1),
    CODEC_ENUM(struct test_summary, kind, KIND_PING + 1),
    CODEC_ONE(struct test_summary, check, CODEC_OF(check_members)),
    CODEC_ARRAY(struct test_summary, ends, CODEC_OF(summary_end_members)),
    CODEC_ARRAY(struct test_summary, flows, CODEC_OF(flow_members)),
    VALUE(detail), VALUE(stood_aside), VALUE(loopback), VALUE(warnings), VALUE(peer),
    VALUE(latency_definition), FIGURE(link_bits_per_s), FIGURE(mtu), FIGURE(size_bytes),
    VALUE(some_label_passed),
    VALUE(load_packets),
    {0},
};
// clang-format on

void summary_from_json(struct test_summary *summary, const json_t *json)
{
    *summary = (struct test_summary){0};
    if (!codec_read(summary_members, json, summary))
        summary_init(summary);
}
