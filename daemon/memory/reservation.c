#include "memory/reservation.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/text.h"
#include "base/units.h"
#include "memory/limit.h"

#define LEAST_MARGIN_BYTES (INT64_C(8) << 20)
#define MOST_EXTRA_MARGIN_BYTES (INT64_C(1) << 30)
#define EXTRA_MARGIN_DIVISOR 16
#define NEGLIGIBLE_BYTES (INT64_C(4) << 20)

struct amount {
    int64_t bytes;
    int64_t huge_bytes;
};

struct reservation {
    const char *root;
    int64_t later_bytes;
    struct amount whole;
    struct amount untouched;
};

/* Sums over all reservations. The lock is held while a new one reads the limits, so that each
 * page of the others is in the kernel's figures or in `untouched`. */
static struct {
    pthread_mutex_t lock;
    struct amount whole;
    struct amount untouched;
} all = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Looks for the limit that falls furthest short. */
struct search {
    struct amount wanted;
    struct amount promised; /* to other tests */
    struct amount tests;    /* all that tests would have */
    int margin_divisor;
    int64_t short_bytes;
    struct limit limit;
};

static struct amount add(struct amount a, int sign, struct amount b)
{
    return (struct amount){a.bytes + sign * b.bytes, a.huge_bytes + sign * b.huge_bytes};
}

/* How much of `amount` counts against `limit`. */
static int64_t charge(const struct limit *limit, struct amount amount)
{
    return (limit->kind == LIMIT_HUGETLB ? 0 : amount.bytes) +
           number_max(amount.huge_bytes - limit->exempt_huge_bytes, 0);
}

/* The safety margin. It grows with what tests take, so that a ping still runs beside a job that
 * fills a large host. Huge pages are counted exactly, and need none. */
static int64_t margin(const struct limit *limit, const struct search *search)
{
    int64_t most = number_min(limit->size_bytes / EXTRA_MARGIN_DIVISOR, MOST_EXTRA_MARGIN_BYTES);
    int64_t bytes = LEAST_MARGIN_BYTES + number_min(charge(limit, search->tests), most);
    return limit->kind == LIMIT_HUGETLB ? 0 : bytes / search->margin_divisor;
}

static void consider(const struct limit *limit, void *arg)
{
    struct search *search = arg;
    int64_t short_bytes = charge(limit, add(search->wanted, +1, search->promised)) +
                          margin(limit, search) - limit->available_bytes;
    if (short_bytes >= search->short_bytes) {
        search->short_bytes = short_bytes;
        search->limit = *limit;
    }
}

static bool falls_short(const char *root, struct search *search)
{
    struct amount demand = add(search->wanted, +1, search->promised);
    int64_t widest_margin =
        LEAST_MARGIN_BYTES +
        number_min(search->tests.bytes + search->tests.huge_bytes, MOST_EXTRA_MARGIN_BYTES);
    limit_visit(root, demand.bytes + demand.huge_bytes + widest_margin, consider, search);
    if (search->wanted.huge_bytes)
        limit_visit_hugetlb(root, consider, search);
    return search->short_bytes > 0;
}

static const char *format(int64_t bytes, char text[UNITS_TEXT_BYTES])
{
    return units_format((double)bytes, UNIT_BYTES, text);
}

static bool add_hint(const struct limit *limit, struct fault *fault)
{
    static const char *const remedies[] = {
        [LIMIT_HOST] = "run the test when the host's jobs leave more memory",
        [LIMIT_NODES] = "let the daemon use more NUMA nodes (cpuset.mems, or its memory policy)",
        [LIMIT_CGROUP] = "raise that limit (the unit's MemoryMax= or MemoryHigh=, or the "
                         "container's or job's memory limit)",
        [LIMIT_HUGETLB] = "raise the container's limit on huge pages, or set memory to host",
    };
    return fault_hint(fault, "Ask for a smaller size_bytes, depth, qps or threads, or %s.",
                      remedies[limit->kind]);
}

static bool refuse(const struct search *search, struct fault *fault)
{
    if (fault->code != FAULT_NONE)
        return false;
    const struct limit *limit = &search->limit;
    char text[3][UNITS_TEXT_BYTES];
    int64_t promised = charge(limit, search->promised);
    int64_t need = charge(limit, add(search->wanted, +1, search->promised)) - promised;
    int64_t others = charge(limit, add(search->tests, -1, search->wanted));
    fault_set(fault, FAULT_LIMIT_EXCEEDED, "the test needs %s of %s, but %s (%s) has %s available",
              format(need, text[0]), limit->kind == LIMIT_HUGETLB ? "huge pages" : "memory",
              limit->name, format(limit->size_bytes, text[1]),
              format(limit->available_bytes, text[2]));
    if (margin(limit, search))
        text_append(fault->detail, sizeof fault->detail, ", and %s must stay free",
                    format(margin(limit, search), text[0]));
    if (others >= NEGLIGIBLE_BYTES)
        text_append(fault->detail, sizeof fault->detail,
                    "; other tests, or the other end of a loopback test, were given %s, and have "
                    "yet to take %s of that",
                    format(others, text[0]), format(promised, text[1]));
    return add_hint(limit, fault);
}

struct reservation *reservation_new(const char *root, struct memory_need need, struct fault *fault)
{
    struct reservation *reservation = malloc(sizeof *reservation);
    if (!reservation) {
        fault_call(fault, "malloc", ENOMEM);
        return NULL;
    }
    struct amount wanted = {need.bytes + need.later_bytes, need.huge_bytes};
    *reservation = (struct reservation){root, need.later_bytes, wanted, wanted};
    pthread_mutex_lock(&all.lock);
    struct search search = {.wanted = wanted,
                            .promised = all.untouched,
                            .tests = add(all.whole, +1, wanted),
                            .margin_divisor = 1};
    bool granted = !falls_short(root, &search);
    if (granted) {
        all.whole = search.tests;
        all.untouched = add(all.untouched, +1, wanted);
    }
    pthread_mutex_unlock(&all.lock);
    if (granted)
        return reservation;
    refuse(&search, fault);
    free(reservation);
    return NULL;
}

bool reservation_check(const struct reservation *reservation, int64_t more_bytes,
                       struct fault *fault)
{
    if (reservation->whole.bytes < NEGLIGIBLE_BYTES)
        return true;
    pthread_mutex_lock(&all.lock);
    struct search search = {.wanted.bytes = more_bytes, .tests = all.whole, .margin_divisor = 2};
    pthread_mutex_unlock(&all.lock);
    if (!falls_short(reservation->root, &search))
        return true;
    if (fault->code != FAULT_NONE)
        return false;
    char text[3][UNITS_TEXT_BYTES];
    fault_set(fault, FAULT_LIMIT_EXCEEDED,
              "the test takes %s of memory, and was stopped because %s (%s) has only %s left",
              format(charge(&search.limit, reservation->whole), text[0]), search.limit.name,
              format(search.limit.size_bytes, text[1]),
              format(search.limit.available_bytes, text[2]));
    return add_hint(&search.limit, fault);
}

void reservation_touch(struct reservation *reservation, int64_t bytes, int64_t huge_bytes)
{
    pthread_mutex_lock(&all.lock);
    struct amount touched = {
        number_min(bytes, reservation->untouched.bytes - reservation->later_bytes),
        number_min(huge_bytes, reservation->untouched.huge_bytes)};
    reservation->untouched = add(reservation->untouched, -1, touched);
    all.untouched = add(all.untouched, -1, touched);
    pthread_mutex_unlock(&all.lock);
}

void reservation_touch_all(struct reservation *reservation)
{
    reservation_touch(reservation, INT64_MAX, INT64_MAX);
}

void reservation_free(struct reservation *reservation)
{
    if (!reservation)
        return;
    pthread_mutex_lock(&all.lock);
    all.whole = add(all.whole, -1, reservation->whole);
    all.untouched = add(all.untouched, -1, reservation->untouched);
    pthread_mutex_unlock(&all.lock);
    free(reservation);
}
