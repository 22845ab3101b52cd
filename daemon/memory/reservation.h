/* A test's claim on the host's memory, granted only if every limit can spare it. Until the test
 * has touched its pages the kernel's figures do not show them, so they are counted here against
 * the tests that come next. Every call blocks, and is thread-safe. */
#pragma once

#include <stdint.h>

#include "base/fault.h"

/* Each is from 0 to 2^56. */
struct memory_need {
    int64_t bytes;       /* taken while the test is set up */
    int64_t later_bytes; /* taken at any time while it runs, such as socket buffers */
    int64_t huge_bytes;  /* in huge pages of the default size */
};

struct reservation;

/* NULL with limit_exceeded or setup_failed in `fault`. `root` is limit_visit's, and must outlive
 * the reservation. */
struct reservation *reservation_new(const char *root, struct memory_need need, struct fault *fault);

/* Fails with limit_exceeded if other processes have since taken so much that, after `more_bytes`
 * more, less than half of the safety margin would be left. A very small test always passes. */
bool reservation_check(const struct reservation *reservation, int64_t more_bytes,
                       struct fault *fault);

/* Records that this much has been faulted in, so the kernel's figures now include it. */
void reservation_touch(struct reservation *reservation, int64_t bytes, int64_t huge_bytes);

/* The same for everything but `later_bytes`. */
void reservation_touch_all(struct reservation *reservation);

/* Takes NULL. */
void reservation_free(struct reservation *reservation);
