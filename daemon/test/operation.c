#include "test/operation.h"

#include <assert.h>
#include <stdlib.h>

#include "test/operation_codec.h"

struct operation *operation_from(const struct operation *model)
{
    struct operation *operation = malloc(sizeof *operation);
    struct request *request = model->request ? malloc(sizeof *request) : NULL;
    if (!operation || (model->request && !request)) {
        codec_clear(operation_codecs[model->op].arguments, (void *)model);
        free(operation);
        free(request);
        return NULL;
    }
    if (request)
        *request = *model->request;
    *operation = *model;
    operation->references = 1;
    operation->request = request;
    outcome_ref(operation->theirs);
    return operation;
}

struct outcome *outcome_new(enum op op)
{
    struct outcome *outcome = calloc(1, sizeof *outcome);
    if (outcome) {
        outcome->references = 1;
        outcome->op = op;
    }
    return outcome;
}

struct operation *operation_ref(struct operation *operation)
{
    if (operation)
        operation->references++;
    return operation;
}

struct outcome *outcome_ref(struct outcome *outcome)
{
    if (outcome)
        outcome->references++;
    return outcome;
}

void operation_unref(struct operation *operation)
{
    assert(!operation || operation->references > 0);
    if (!operation || --operation->references > 0)
        return;
    codec_clear(operation_codecs[operation->op].arguments, operation);
    outcome_unref(operation->theirs);
    free(operation->request);
    free(operation);
}

void outcome_unref(struct outcome *outcome)
{
    assert(!outcome || outcome->references > 0);
    if (!outcome || --outcome->references > 0)
        return;
    codec_clear(operation_codecs[outcome->op].results, outcome);
    free(outcome);
}

const char *operation_name(enum op op)
{
    return operation_codecs[op].name;
}

bool operation_refuse(enum op op, struct fault *fault)
{
    return fault_set(fault, FAULT_PEER_INCOMPATIBLE, "the initiator sent an unusable \"%s\"",
                     operation_name(op));
}
