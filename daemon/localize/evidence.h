/* What tests show about each port and each path, in a sweep or a node check. A reference port is
 * one that has passed and is not under suspicion, so a failure with it points to the other end. No
 * I/O. */
#pragma once

#include "localize/link.h"

#define EVIDENCE_MAX_CITED 4

enum standing {
    STANDING_OPEN,
    STANDING_CLEARED,
    STANDING_FAULTY,
    STANDING_STUCK, /* no retest can tell, until there is a new reference port */
};

/* The failed retests behind a finding, as indexes of links. */
struct citations {
    uint32_t event_link; /* the index plus one of the link that saw a flap, a lost device or
                            corruption; else 0 */
    uint32_t links[EVIDENCE_MAX_CITED];
    uint8_t count;
};

/* One port as a sender, or as a receiver. For round trips only the first is used. */
struct record {
    uint32_t links; /* that passed or failed, retests apart */
    uint32_t failed;
    uint32_t tentative;    /* failed links that need a retest to count, less the excused ones */
    uint32_t passed_alone; /* failed links whose retests passed; set by evidence_close */
    uint32_t set_aside;    /* failed links that the fabric accounts for, or may */
    bool has_passed;
    enum standing standing;
    uint8_t reason; /* why it is faulty */
    bool miscabled;
    bool by_inventory; /* it was known to be bad before any test */
    uint32_t corrupt_partners;

    uint32_t open_failed_pairs; /* both as of the last evidence_weigh */
    bool suspected;

    uint8_t attempts; /* retests with other partners, and how they went */
    uint8_t passes;
    uint8_t failures;
    uint8_t blind_failures; /* with partners that are no reference ports */
    uint32_t first_reference_port;
    struct citations cited;
};

/* Two ports between which a link failed, once or more. */
struct failed_pair {
    uint64_t key;     /* first, for the index */
    struct link link; /* the first failure, or the first that was not tentative; near_miss only if
                         all were */
    bool corrupt;     /* a payload arrived changed */
    bool set_aside;   /* a group accounts for it */
    uint32_t failed;  /* retests apart */
    uint8_t attempts; /* retests of this very link, and how they went */
    uint8_t passes;
    uint8_t failures;
    struct citations cited;
};

struct evidence {
    bool round_trip;
    uint32_t port_count;
    uint32_t repeat; /* how often each link is run */
    bool
        new_reference_port; /* a port has passed for the first time since the last evidence_weigh */
    struct record (*records)[2]; /* by port and enum way */
    struct failed_pair *failed_pairs;
    size_t failed_pair_count;
    void *index; /* of `failed_pairs`, for tsearch */
};

/* False when out of memory; it must be freed either way. */
bool evidence_init(struct evidence *evidence, uint32_t port_count, bool round_trip,
                   uint32_t repeat);
void evidence_free(struct evidence *evidence);

static inline struct record *evidence_record(const struct evidence *evidence, uint32_t port,
                                             enum way way)
{
    return &evidence->records[port][evidence->round_trip ? WAY_SEND : way];
}

/* NULL when no link from one to the other failed. */
struct failed_pair *evidence_failed_pair(const struct evidence *evidence, uint32_t from,
                                         uint32_t to);

/* Marks a port faulty as sender and receiver, for a reason that needs no retest. */
void evidence_mark_faulty(struct evidence *evidence, uint32_t port, unsigned reason);

/* The same for a flap, damage or corruption during the sweep. It overrides the retests, but not a
 * fault found before the tests. `link` is the index of the link that saw it, or LINK_NO_INDEX. */
void evidence_mark_faulty_by_event(struct evidence *evidence, uint32_t port, unsigned reason,
                                   uint32_t link);

void evidence_add_link(struct evidence *evidence, const struct link *link, uint32_t index);
/* For a failed link that is not to be retested. An end that has never passed still is. */
void evidence_set_link_aside(struct evidence *evidence, const struct link *link);
/* For a link of which only a pass says anything about its ports. */
void evidence_add_known_good(struct evidence *evidence, const struct link *link, uint32_t index);
void evidence_add_retest(struct evidence *evidence, const struct link_trial *trial,
                         const struct link *link, uint32_t index);

bool evidence_is_reference_port(const struct evidence *evidence, uint32_t port, enum way way);

/* For round trips that run in any order, with no time to find reference ports first. A second test
 * of a pair that has failed is its retest. */
void evidence_add_test(struct evidence *evidence, const struct link *link);

/* Whether such tests meet the rule that retests must. A failed pair counts once it has failed
 * `repeats` more times, and never passed. */
bool evidence_proves_faulty(const struct evidence *evidence, uint32_t port, unsigned repeats);

/* Whether they show enough to excuse the port's partners: it is no reference port, and has failed
 * with one or by an error of its own. */
bool evidence_points_to(const struct evidence *evidence, uint32_t port);

/* Whether enough retests of this pair passed to clear it. */
bool failed_pair_is_dismissed(const struct failed_pair *failed_pair);
/* Whether enough of them failed to confirm the failure. */
bool failed_pair_is_confirmed(const struct failed_pair *failed_pair);
bool evidence_has_faulty_end(const struct evidence *evidence, const struct link *link);
/* Whether it is not dismissed or set aside, and neither end is known to be faulty. */
bool evidence_is_unexplained(const struct evidence *evidence,
                             const struct failed_pair *failed_pair);

/* Whether it is confirmed, and both ends passed with other partners. Takes NULL. */
bool evidence_is_bad_path(const struct evidence *evidence, const struct failed_pair *failed_pair);

/* Whether it is retested ahead of the others: its failure is not tentative, or a retest failed too,
 * or one of its ends failed tentatively in half of its links. */
bool evidence_has_priority(const struct evidence *evidence, const struct failed_pair *failed_pair);

/* Once the retests are over: counts each record's `passed_alone`, and marks as faulty the ports
 * whose payloads were corrupt with several partners. */
void evidence_close(struct evidence *evidence);

/* Whether the port failed most of its links, which then passed when retested alone. */
bool record_fails_under_load(const struct record *record);

/* Whether the link, or one of its ends, failed too often for noise to be the cause. */
bool evidence_recurs(const struct evidence *evidence, const struct failed_pair *failed_pair);

/* Gives a link that failed narrowly or tentatively its final verdict. True if that changed it. */
bool evidence_settle_link(const struct evidence *evidence, struct link *link);

/* Brings each record's `open_failed_pairs` and `suspected` up to date. */
void evidence_weigh(struct evidence *evidence);
