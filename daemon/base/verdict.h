/* The verdict on a test, a link or a sweep. */
#pragma once

enum verdict {
    VERDICT_PASS,
    VERDICT_FAIL,
    VERDICT_INCONCLUSIVE,
    VERDICT_COUNT,
};

static inline const char *verdict_name(enum verdict verdict)
{
    static const char *const names[VERDICT_COUNT] = {"pass", "fail", "inconclusive"};
    return names[verdict];
}

static inline enum verdict verdict_worse(enum verdict a, enum verdict b)
{
    return a == VERDICT_FAIL || b == VERDICT_PASS ? a : b;
}
