/* The members of each operation and of its outcome, for base/codec.h. */
#pragma once

#include "base/codec.h"
#include "test/operation.h"

struct operation_codec {
    const char *name;
    const struct codec_member *arguments;
    const struct codec_member *results;
    enum op theirs; /* OP_OPEN for one that takes nothing of the other side's */
};

extern const struct operation_codec operation_codecs[OP_COUNT];
