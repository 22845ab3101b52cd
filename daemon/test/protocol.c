#include "test/protocol.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/wire_values.h"
#include "result/document.h"
#include "test/operation_codec.h"

// clang-format off
#define TRAFFIC(member) CODEC_VALUE(struct traffic_news, member)
static const struct codec_member traffic_members[] = {
    TRAFFIC(now_ns), TRAFFIC(report.known_ns), TRAFFIC(report.running),
    CODEC_VALUES(struct traffic_news, report.most), CODEC_VALUES(struct traffic_news, report.least),
    {0},
};

#define SAMPLE(member) CODEC_VALUE(struct interval_sample, member)
static const struct codec_member sample_members[] = {
    SAMPLE(number), CODEC_ENUM(struct interval_sample, end, END_PASSIVE + 1), SAMPLE(point.start_s),
    SAMPLE(point.window_s), SAMPLE(point.messages), SAMPLE(point.round_trips_ns), {0},
};

#define CALL(member) CODEC_VALUE(struct side_call, member)
static const struct codec_member call_members[] = {
    CALL(id), CALL(seq), CALL(seen), CALL(document), CALL(intervals),
    CODEC_ONE(struct side_call, traffic, CODEC_OF(traffic_members)),
    {0},
};

#define REPLY(member) CODEC_VALUE(struct side_reply, member)
static const struct codec_member reply_members[] = {
    REPLY(unknown), REPLY(final), REPLY(seq), REPLY(now_ns),
    CODEC_ONE(struct side_reply, ended, CODEC_OF(fault_members)),
    CODEC_LIST(struct side_reply, intervals, interval_count, CODEC_OF(sample_members)),
    CODEC_ONE(struct side_reply, traffic, CODEC_OF(traffic_members)),
    {0},
};
// clang-format on

/* Takes both references. NULL when either is. */
static json_t *with(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

json_t *test_protocol_write_call(const struct side_call *call)
{
    json_t *json = codec_write(call_members, call);
    const struct operation *operation = call->operation;
    if (!operation)
        return json;
    const struct operation_codec *codec = &operation_codecs[operation->op];
    json = with(json, "op", json_string(codec->name));
    json = with(json, "args", codec_write(codec->arguments, operation));
    if (operation->theirs)
        json = with(json, "theirs",
                    codec_write(operation_codecs[codec->theirs].results, operation->theirs));
    if (operation->op == OP_PREPARE)
        json = with(json, "request", request_to_json(operation->request));
    return json;
}

json_t *test_protocol_write_reply(const struct side_reply *reply)
{
    json_t *json = codec_write(reply_members, reply);
    const struct outcome *outcome = reply->outcome;
    if (!outcome)
        return json;
    json = with(json, "op", json_string(operation_name(outcome->op)));
    return outcome->fault.code != FAULT_NONE
               ? with(json, "fault", codec_write(fault_members, &outcome->fault))
               : with(json, "result", codec_write(operation_codecs[outcome->op].results, outcome));
}

/* OP_COUNT when it names none. */
static enum op read_op(const json_t *json)
{
    enum op op = 0;
    while (op < OP_COUNT && strcmp(operation_name(op), wire_text(json, "op")) != 0)
        op++;
    return op;
}

static bool read_request(const json_t *echo, const struct config *config,
                         struct operation *operation, struct fault *fault)
{
    struct problem problem;
    if (!(operation->request = malloc(sizeof *operation->request)))
        return fault_call(fault, "malloc", ENOMEM);
    if (request_parse_echo(echo, config, operation->request, &problem))
        return true;
    bool limit = fault_code_from_name(problem.code) == FAULT_LIMIT_EXCEEDED;
    return fault_set(fault, limit ? FAULT_LIMIT_EXCEEDED : FAULT_PEER_INCOMPATIBLE, "%s",
                     problem.detail);
}

bool test_protocol_read_call(const json_t *json, const struct config *config,
                             struct side_call *call, struct fault *fault)
{
    *call = (struct side_call){0};
    enum op op = read_op(json);
    if (!codec_read(call_members, json, call) || (op == OP_COUNT) != (call->seq == 0))
        return fault_set(fault, FAULT_PEER_INCOMPATIBLE, "the initiator sent an unusable call");
    if (op == OP_COUNT)
        return true;
    const struct operation_codec *codec = &operation_codecs[op];
    struct operation *operation = call->operation = operation_from(&(struct operation){.op = op});
    if (!operation || (codec->theirs && !(operation->theirs = outcome_new(codec->theirs))))
        return fault_call(fault, "malloc", ENOMEM);
    if (!codec_read(codec->arguments, json_object_get(json, "args"), operation) ||
        (codec->theirs && !codec_read(operation_codecs[codec->theirs].results,
                                      json_object_get(json, "theirs"), operation->theirs)))
        return operation_refuse(op, fault);
    if (op == OP_OPEN)
        return read_request(document_read(call->document).request, config, operation, fault);
    return op != OP_PREPARE ||
           read_request(json_object_get(json, "request"), config, operation, fault);
}

bool test_protocol_read_reply(const json_t *json, struct side_reply *reply)
{
    *reply = (struct side_reply){0};
    enum op op = read_op(json);
    if (!codec_read(reply_members, json, reply))
        return false;
    return op == OP_COUNT ||
           ((reply->outcome = outcome_new(op)) &&
            codec_read(fault_members, json_object_get(json, "fault"), &reply->outcome->fault) &&
            codec_read(operation_codecs[op].results, json_object_get(json, "result"),
                       reply->outcome));
}

void test_protocol_clear_call(struct side_call *call)
{
    codec_clear(call_members, call);
    operation_unref(call->operation);
}

void test_protocol_clear_reply(struct side_reply *reply)
{
    codec_clear(reply_members, reply);
    outcome_unref(reply->outcome);
}
