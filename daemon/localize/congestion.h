/* What ECN and PFC did at one port of an incast's target, from the counters of both ends. A count
 * that some port does not keep is NaN, and nothing is concluded from it. No I/O. */
#pragma once

#include "base/verdict.h"
#include "host/counters.h"
#include "localize/link.h"

#define CONGESTION_NAME_BYTES 352
#define CONGESTION_TEXT_BYTES 1024
#define CONGESTION_BYSTANDER_RATIO 0.8

enum congestion_count {
    CONGESTION_MARKED, /* these three are the target's */
    CONGESTION_CNP_SENT,
    CONGESTION_PAUSE_SENT,
    CONGESTION_CNP_HANDLED, /* and these the senders' */
    CONGESTION_CNP_IGNORED,
    CONGESTION_PAUSE_RECEIVED,
    CONGESTION_RESENDS, /* of both ends, since it is the receiver that repeats a read */
    CONGESTION_COUNTS,
};

/* One end of one test. Zeroed, its counters were not read. */
struct congestion_end {
    bool counted;
    bool busy;       /* they also saw others' traffic, or may have */
    bool misses_pfc; /* by its DCB settings it has PFC, but not for the test's class */
    bool damaged;
    double counts[CONGESTION_COUNTS];
    double priority_bytes[COUNTER_PRIORITIES]; /* sent by a sender, or received by the target */
};

/* A bystander pair's rates, added up over its runs. */
struct bystander_rates {
    uint32_t runs;
    double bits_per_s;
    double undisturbed_bits_per_s; /* the most that it might have got on idle hosts */
};

/* Starts zeroed, but for `roce`. */
struct congestion {
    bool roce;
    bool busy;
    bool misses_pfc;
    bool damaged;
    bool full;        /* several senders filled the port's link */
    uint32_t senders; /* these two are the most in any round */
    uint32_t resending_senders;
    double counts[CONGESTION_COUNTS]; /* of closed rounds, so that both ends' cover the same time */
    unsigned priorities[2];           /* by enum way: a bit for each that carried a test */
    bool priority_unknown;            /* at some port */
    char first_on_priority[COUNTER_PRIORITIES][CONGESTION_NAME_BYTES]; /* senders */
    char ignoring[CONGESTION_NAME_BYTES]; /* a sender that ignored notifications */
    struct bystander_rates alone;
    struct bystander_rates beside;

    struct congestion_round {
        uint32_t senders;
        uint32_t resending_senders;
        double bits_per_s;
        double sender_counts[CONGESTION_COUNTS];
        double target_counts[CONGESTION_COUNTS];
        struct bystander_rates bystander;
    } round;
};

/* One sender's test. `ends` are by enum way, and all is lent. */
struct congestion_test {
    const char *sender;
    const struct congestion_end *ends;
    double bits_per_s; /* these two are 0 when not measured */
    double bytes;
};

enum congestion_control {
    CONTROL_ECN,
    CONTROL_PFC,
    CONTROL_LOSSY,
};

/* What the site intends. Each is negative when not given. */
struct congestion_expect {
    enum congestion_control control;
    int64_t priority;
    double min_bystander_ratio;
};

/* In the order in which they give the status. */
enum congestion_finding {
    CONGESTION_WRONG_PRIORITY,
    CONGESTION_LOSSY,
    CONGESTION_NOTIFICATIONS_LOST,
    CONGESTION_BYSTANDER_SLOWED,
    CONGESTION_NEVER_MARKED,
    CONGESTION_FINDINGS,
};

/* One for each member of struct congestion_expect. */
enum congestion_topic {
    CONGESTION_OF_CONTROL,
    CONGESTION_OF_PRIORITY,
    CONGESTION_OF_BYSTANDER,
    CONGESTION_TOPICS,
};

struct congestion_reading {
    bool found[CONGESTION_FINDINGS];
    bool healthy;    /* ECN did its work, whatever else was found */
    double priority; /* at the target; this and the next three are NaN when not known */
    double alone_bits_per_s;
    double beside_bits_per_s;
    double bystander_ratio;
    char text[CONGESTION_TOPICS][CONGESTION_TEXT_BYTES]; /* sentences, each followed by a space */
    enum verdict verdicts[CONGESTION_TOPICS];            /* of use only for what was expected */
};

/* Fills in `counted`, `damaged`, `counts` and `priority_bytes` from a test's changes. */
void congestion_read_counters(struct congestion_end *end, const struct counters *changes,
                              enum way way);

void congestion_add_test(struct congestion *congestion, const struct congestion_test *test);

/* A run of the bystander pair. A round without senders is one in which it ran alone. */
void congestion_add_bystander(struct congestion *congestion, double bits_per_s,
                              double disturbed_ratio);

/* `link_bits_per_s` is 0 where the senders' total says nothing of congestion. */
void congestion_close_round(struct congestion *congestion, double link_bits_per_s);

void congestion_read(const struct congestion *congestion, const struct congestion_expect *expect,
                     struct congestion_reading *reading);

const char *congestion_finding_name(enum congestion_finding finding);

/* The first finding's name, or else "healthy" or "unknown". */
const char *congestion_status(const struct congestion_reading *reading);
