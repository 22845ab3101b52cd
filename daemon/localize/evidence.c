#include "localize/evidence.h"

#include <search.h>
#include <stdlib.h>

/* Far more than any budget of retests could look into. */
#define MAX_FAILED_PAIRS 500000
/* Fewer failures than this may be chance, whatever their share. */
#define MIN_RECURRENCES 3

bool evidence_init(struct evidence *evidence, uint32_t port_count, bool round_trip, uint32_t repeat)
{
    /* The index points into the array, which therefore never moves. Its unused pages cost nothing.
     */
    size_t capacity = (size_t)number_min((int64_t)port_count * port_count + 1, MAX_FAILED_PAIRS);
    *evidence = (struct evidence){
        .round_trip = round_trip,
        .port_count = port_count,
        .repeat = repeat,
        .records = calloc(port_count + 1, sizeof *evidence->records),
        .failed_pairs = malloc(capacity * sizeof *evidence->failed_pairs),
    };
    return evidence->records && evidence->failed_pairs;
}

static void keep(void *failed_pair)
{
    (void)failed_pair;
}

void evidence_free(struct evidence *evidence)
{
    tdestroy(evidence->index, keep);
    free(evidence->records);
    free(evidence->failed_pairs);
    *evidence = (struct evidence){0};
}

static uint64_t key_of(const struct evidence *evidence, uint32_t from, uint32_t to)
{
    return evidence->round_trip && from > to ? (uint64_t)to << 32 | from
                                             : (uint64_t)from << 32 | to;
}

static int compare_keys(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

struct failed_pair *evidence_failed_pair(const struct evidence *evidence, uint32_t from,
                                         uint32_t to)
{
    uint64_t key = key_of(evidence, from, to);
    struct failed_pair **found = tfind(&key, &evidence->index, compare_keys);
    return found ? *found : NULL;
}

/* NULL when there is no room: the link stays failed, but is not looked into. */
static struct failed_pair *raise_failed_pair(struct evidence *evidence, const struct link *link)
{
    struct failed_pair *failed_pair = evidence_failed_pair(evidence, link->ends[0], link->ends[1]);
    if (failed_pair) {
        bool near_miss = failed_pair->link.near_miss && link->near_miss;
        if (failed_pair->link.tentative && !link->tentative)
            failed_pair->link = *link;
        failed_pair->link.near_miss = near_miss;
        return failed_pair;
    }
    if (evidence->failed_pair_count == MAX_FAILED_PAIRS)
        return NULL;
    failed_pair = &evidence->failed_pairs[evidence->failed_pair_count];
    *failed_pair =
        (struct failed_pair){key_of(evidence, link->ends[0], link->ends[1]), .link = *link};
    if (!tsearch(failed_pair, &evidence->index, compare_keys))
        return NULL;
    evidence->failed_pair_count++;
    return failed_pair;
}

void evidence_mark_faulty(struct evidence *evidence, uint32_t port, unsigned reason)
{
    for (enum way way = 0; way < 2; way++) {
        evidence_record(evidence, port, way)->standing = STANDING_FAULTY;
        evidence_record(evidence, port, way)->reason = (uint8_t)reason;
    }
}

void evidence_mark_faulty_by_event(struct evidence *evidence, uint32_t port, unsigned reason,
                                   uint32_t link)
{
    struct record *record = evidence_record(evidence, port, WAY_SEND);
    if (record->by_inventory)
        return;
    evidence_mark_faulty(evidence, port, reason);
    if (link != LINK_NO_INDEX)
        record->cited.event_link = link + 1;
}

/* Corruption fails both directions of a test, so each pair of ports is counted once. */
static void note_corruption(struct evidence *evidence, const struct link *link, uint32_t index)
{
    if (link->reason != FAULT_DATA_CORRUPT)
        return;
    const struct failed_pair *back = evidence_failed_pair(evidence, link->ends[1], link->ends[0]);
    bool known = back && back->corrupt;
    struct failed_pair *failed_pair = raise_failed_pair(evidence, link);
    if (!failed_pair || failed_pair->corrupt || known)
        return;
    failed_pair->corrupt = true;
    failed_pair->cited.event_link = index + 1;
    for (enum way way = 0; way < 2; way++)
        evidence_record(evidence, link->ends[way], WAY_SEND)->corrupt_partners++;
}

void evidence_add_link(struct evidence *evidence, const struct link *link, uint32_t index)
{
    note_corruption(evidence, link, index);
    if (link->verdict == VERDICT_INCONCLUSIVE)
        return;
    for (enum way way = 0; way < (link->ends[0] == link->ends[1] ? 1 : 2); way++) {
        struct record *record = evidence_record(evidence, link->ends[way], way);
        record->links++;
        record->failed += link->verdict == VERDICT_FAIL;
        record->tentative += link->verdict == VERDICT_FAIL && link->tentative && !link->excused;
        record->has_passed |= link->verdict == VERDICT_PASS;
    }
    struct failed_pair *failed_pair =
        link->verdict == VERDICT_FAIL ? raise_failed_pair(evidence, link) : NULL;
    if (failed_pair)
        failed_pair->failed++;
}

void evidence_set_link_aside(struct evidence *evidence, const struct link *link)
{
    for (enum way way = 0; way < 2; way++) {
        struct record *record = evidence_record(evidence, link->ends[way], way);
        record->links++;
        record->failed++;
        record->set_aside++;
    }
}

static void cite(struct citations *cited, uint32_t index)
{
    if (cited->count < EVIDENCE_MAX_CITED)
        cited->links[cited->count++] = index;
}

/* A port that fails only now and then, as a lossy one does, needs more passes to be cleared. */
static unsigned passes_to_clear(const struct record *record)
{
    bool often = record->open_failed_pairs >= 2 && 5 * record->open_failed_pairs >= record->links;
    return (often ? 6 : 2) + 3 * record->failures;
}

/* A port is faulty once it has failed with two reference ports, or three times with one, or with an
 * error that only it can cause. False when the failure says nothing about the port. */
static bool count_failure(struct record *record, const struct link *link, enum way way,
                          bool with_reference_port)
{
    uint32_t partner = link->ends[!way];
    bool own_fault = link->culprits == 1U << way;
    if (!own_fault && !(with_reference_port && link->culprits == 3))
        return false;
    record->reason = (uint8_t)link->reason;
    if (++record->failures == 1)
        record->first_reference_port = partner;
    if (own_fault || partner != record->first_reference_port || record->failures > 2)
        record->standing = STANDING_FAULTY;
    return true;
}

static void note_port_retest(struct evidence *evidence, const struct link_trial *trial,
                             const struct link *link, uint32_t index)
{
    enum way way = link->ends[WAY_SEND] == trial->subject ? WAY_SEND : WAY_RECEIVE;
    struct record *record = evidence_record(evidence, trial->subject, way);
    if (!record->suspected || record->standing != STANDING_OPEN)
        return;
    if (link->verdict == VERDICT_PASS) {
        if (++record->passes >= passes_to_clear(record))
            record->standing = STANDING_CLEARED;
    } else if (count_failure(record, link, way, trial->with_reference_port)) {
        cite(&record->cited, index);
    } else {
        record->blind_failures++;
    }
}

/* When a retest fails with an error that only one end can cause, no other partner is needed. */
static void blame_sole_culprit(struct evidence *evidence, const struct failed_pair *failed_pair,
                               const struct link *link)
{
    bool loopback = link->ends[0] == link->ends[1];
    if (loopback ? !failed_pair_is_confirmed(failed_pair) : link->culprits == 3)
        return;
    uint32_t port = link->ends[link->culprits == 2];
    evidence_mark_faulty(evidence, port, link->reason);
    evidence_record(evidence, port, WAY_SEND)->cited = failed_pair->cited;
    evidence_record(evidence, port, WAY_SEND)->failures = failed_pair->failures;
}

static void note_pass(struct evidence *evidence, const struct link *link)
{
    for (enum way way = 0; way < 2; way++) {
        struct record *record = evidence_record(evidence, link->ends[way], way);
        evidence->new_reference_port |= !record->has_passed;
        record->has_passed = true;
    }
}

/* A pass between known-good peers makes them reference ports. A failure is ignored, since a bad
 * peer also fails in the pattern's own links. */
void evidence_add_known_good(struct evidence *evidence, const struct link *link, uint32_t index)
{
    note_corruption(evidence, link, index);
    if (link->verdict == VERDICT_PASS)
        note_pass(evidence, link);
}

void evidence_add_retest(struct evidence *evidence, const struct link_trial *trial,
                         const struct link *link, uint32_t index)
{
    if (link->verdict == VERDICT_INCONCLUSIVE)
        return;
    if (trial->subject != PORT_MATRIX_NO_PORT)
        note_port_retest(evidence, trial, link, index);
    struct failed_pair *failed_pair = evidence_failed_pair(evidence, link->ends[0], link->ends[1]);
    if (link->verdict == VERDICT_PASS) {
        note_pass(evidence, link);
        if (failed_pair && failed_pair->passes < UINT8_MAX)
            failed_pair->passes++;
    } else if (!failed_pair) {
        raise_failed_pair(evidence, link);
    } else if (failed_pair->failures < UINT8_MAX) {
        failed_pair->failures++;
        if (failed_pair->link.ends[0] == link->ends[0])
            failed_pair->link.culprits |= link->culprits;
        cite(&failed_pair->cited, index);
        blame_sole_culprit(evidence, failed_pair, link);
    }
    note_corruption(evidence, link, index);
}

void evidence_add_test(struct evidence *evidence, const struct link *link)
{
    evidence_add_retest(evidence, &(struct link_trial){.subject = PORT_MATRIX_NO_PORT}, link, 0);
}

bool evidence_is_reference_port(const struct evidence *evidence, uint32_t port, enum way way)
{
    const struct record *record = evidence_record(evidence, port, way);
    const struct record *both = evidence->records[port];
    return record->has_passed && record->standing != STANDING_STUCK &&
           record->standing != STANDING_FAULTY && !both[WAY_SEND].suspected &&
           !both[WAY_RECEIVE].suspected;
}

/* The port's record, had its failed pairs been retests with the reference ports known by now. */
static struct record review(const struct evidence *evidence, uint32_t port, unsigned repeats)
{
    struct record record = *evidence_record(evidence, port, WAY_SEND);
    for (size_t i = 0; i < evidence->failed_pair_count; i++) {
        const struct failed_pair *failed_pair = &evidence->failed_pairs[i];
        const struct link *link = &failed_pair->link;
        enum way way = link->ends[WAY_SEND] == port ? WAY_SEND : WAY_RECEIVE;
        if (link->ends[way] == port && failed_pair->failures >= repeats && !failed_pair->passes)
            count_failure(&record, link, way,
                          evidence_is_reference_port(evidence, link->ends[!way], !way));
    }
    return record;
}

bool evidence_proves_faulty(const struct evidence *evidence, uint32_t port, unsigned repeats)
{
    return review(evidence, port, repeats).standing == STANDING_FAULTY;
}

bool evidence_points_to(const struct evidence *evidence, uint32_t port)
{
    struct record record = review(evidence, port, 0);
    return (record.failures > 0 || record.standing == STANDING_FAULTY) &&
           !evidence_is_reference_port(evidence, port, WAY_SEND);
}

bool failed_pair_is_confirmed(const struct failed_pair *failed_pair)
{
    return failed_pair->failures >= (failed_pair->link.tentative ? 3 : 2);
}

bool failed_pair_is_dismissed(const struct failed_pair *failed_pair)
{
    return !failed_pair_is_confirmed(failed_pair) &&
           failed_pair->passes >=
               (failed_pair->link.near_miss && failed_pair->failures == 0 ? 1 : 2);
}

bool evidence_has_faulty_end(const struct evidence *evidence, const struct link *link)
{
    for (enum way way = 0; way < 2; way++)
        if (evidence_record(evidence, link->ends[way], way)->standing == STANDING_FAULTY)
            return true;
    return false;
}

bool evidence_is_unexplained(const struct evidence *evidence, const struct failed_pair *failed_pair)
{
    return !failed_pair->set_aside && !evidence_has_faulty_end(evidence, &failed_pair->link) &&
           !failed_pair_is_dismissed(failed_pair);
}

bool evidence_has_priority(const struct evidence *evidence, const struct failed_pair *failed_pair)
{
    for (enum way way = 0; way < 2 && !failed_pair->link.excused; way++) {
        const struct record *record = evidence_record(evidence, failed_pair->link.ends[way], way);
        if (2 * record->tentative >= record->links)
            return true;
    }
    return !failed_pair->link.tentative || failed_pair->failures > 0;
}

static void blame_corrupter(struct evidence *evidence, const struct failed_pair *failed_pair)
{
    const uint32_t *ends = failed_pair->link.ends;
    uint32_t counts[] = {evidence_record(evidence, ends[0], WAY_SEND)->corrupt_partners,
                         evidence_record(evidence, ends[1], WAY_SEND)->corrupt_partners};
    /* A sound port may happen to meet two corrupting partners, so two are not enough. */
    bool recurs = number_max(counts[0], counts[1]) >= MIN_RECURRENCES && counts[0] != counts[1];
    if (recurs || ends[0] == ends[1])
        evidence_mark_faulty_by_event(evidence, ends[counts[1] > counts[0]], FAULT_DATA_CORRUPT,
                                      failed_pair->cited.event_link - 1);
}

void evidence_close(struct evidence *evidence)
{
    for (size_t i = 0; i < evidence->failed_pair_count; i++) {
        const struct failed_pair *failed_pair = &evidence->failed_pairs[i];
        const uint32_t *ends = failed_pair->link.ends;
        if (failed_pair->corrupt)
            blame_corrupter(evidence, failed_pair);
        if (!failed_pair_is_dismissed(failed_pair) || failed_pair->link.tentative)
            continue;
        for (enum way way = 0; way < (ends[0] == ends[1] ? 1 : 2); way++)
            evidence_record(evidence, ends[way], way)->passed_alone += failed_pair->failed;
    }
}

bool record_fails_under_load(const struct record *record)
{
    return record->standing != STANDING_FAULTY && record->passed_alone >= MIN_RECURRENCES &&
           2 * record->failed > record->links;
}

bool evidence_recurs(const struct evidence *evidence, const struct failed_pair *failed_pair)
{
    if (failed_pair->link.tentative)
        return false;
    for (enum way way = 0; way < 2; way++)
        if (record_fails_under_load(evidence_record(evidence, failed_pair->link.ends[way], way)))
            return true;
    return failed_pair->failed >= MIN_RECURRENCES && 2 * failed_pair->failed > evidence->repeat;
}

bool evidence_is_bad_path(const struct evidence *evidence, const struct failed_pair *failed_pair)
{
    if (!failed_pair || !failed_pair_is_confirmed(failed_pair) ||
        failed_pair->link.reason == FAULT_DATA_CORRUPT)
        return false;
    for (enum way way = 0; way < 2; way++)
        if (evidence_record(evidence, failed_pair->link.ends[way], way)->standing !=
            STANDING_CLEARED)
            return false;
    return true;
}

static bool stands(const struct evidence *evidence, const struct failed_pair *failed_pair)
{
    if (failed_pair->set_aside)
        return true;
    return failed_pair->link.reason == REASON_LOSS_COUNTERS
               ? evidence_is_bad_path(evidence, failed_pair)
               : failed_pair_is_confirmed(failed_pair);
}

/* A port that was bad before any test, as by its MTU, is not retested. So it says nothing of a miss
 * that a busy host accounts for. */
static bool is_confirmed_by_its_port(const struct evidence *evidence, const struct link *link)
{
    for (enum way way = 0; way < 2; way++)
        if (link->excused && evidence_record(evidence, link->ends[way], WAY_SEND)->by_inventory)
            return false;
    return evidence_has_faulty_end(evidence, link);
}

/* In a large fleet, noise alone puts a few links just under the floor. A link that failed only by
 * its loss counters passes unless retests confirmed them. */
bool evidence_settle_link(const struct evidence *evidence, struct link *link)
{
    if (link->verdict != VERDICT_FAIL || link->retest || !link->near_miss)
        return false;
    const struct failed_pair *failed_pair =
        evidence_failed_pair(evidence, link->ends[0], link->ends[1]);
    if (failed_pair && failed_pair_is_dismissed(failed_pair) &&
        (link->tentative || !evidence_recurs(evidence, failed_pair))) {
        link->verdict = VERDICT_PASS;
        link->reason = REASON_RETEST_PASSED;
    } else if (!link->tentative || is_confirmed_by_its_port(evidence, link) ||
               (failed_pair && stands(evidence, failed_pair))) {
        return false;
    } else if (link->reason == REASON_LOSS_COUNTERS) {
        link->verdict = VERDICT_PASS;
        link->reason = REASON_NONE;
    } else {
        link->verdict = VERDICT_INCONCLUSIVE;
        link->reason =
            link->excused ? link_disturbance_reason(link->disturbance) : REASON_NOT_RETESTED;
    }
    return true;
}

/* A lone failed link is first retested as it is. If it fails again, or an end has several, the end
 * with more failed links is retested with other partners first. */
static void suspect_ends(struct evidence *evidence, const struct failed_pair *failed_pair)
{
    struct record *records[2];
    uint32_t weights[2];
    for (enum way way = 0; way < 2; way++) {
        records[way] = evidence_record(evidence, failed_pair->link.ends[way], way);
        weights[way] =
            records[way]->standing == STANDING_OPEN ? records[way]->open_failed_pairs : 0;
        if (!(failed_pair->link.culprits & (1U << way)))
            weights[way] = 0;
    }
    for (enum way way = 0; way < 2; way++)
        if (weights[way] >= weights[!way] && weights[way] >= (failed_pair->failures > 0 ? 1 : 2))
            records[way]->suspected = true;
}

/* A port that has only met faulty ones may be bad too. */
static void suspect_unproven_ends(struct evidence *evidence, const struct failed_pair *failed_pair)
{
    for (enum way way = 0; way < 2; way++) {
        struct record *record = evidence_record(evidence, failed_pair->link.ends[way], way);
        record->suspected |= record->standing == STANDING_OPEN && !record->has_passed;
    }
}

/* If every link touched one bad port, there is no reference port until its partners have passed
 * with each other. So a stuck port is reopened when a new one appears. */
static void reset_records(struct evidence *evidence)
{
    for (uint32_t port = 0; port < evidence->port_count; port++) {
        for (enum way way = 0; way < 2; way++) {
            struct record *record = &evidence->records[port][way];
            record->open_failed_pairs = 0;
            if (record->standing == STANDING_STUCK && evidence->new_reference_port)
                record->standing = STANDING_OPEN;
            record->suspected =
                record->standing == STANDING_OPEN && record->set_aside && !record->has_passed;
        }
    }
    evidence->new_reference_port = false;
}

void evidence_weigh(struct evidence *evidence)
{
    const struct failed_pair *end = evidence->failed_pairs + evidence->failed_pair_count;
    reset_records(evidence);
    for (const struct failed_pair *failed_pair = evidence->failed_pairs; failed_pair != end;
         failed_pair++)
        if (evidence_is_unexplained(evidence, failed_pair) &&
            evidence_has_priority(evidence, failed_pair))
            for (enum way way = 0; way < 2; way++)
                evidence_record(evidence, failed_pair->link.ends[way], way)->open_failed_pairs++;
    for (const struct failed_pair *failed_pair = evidence->failed_pairs; failed_pair != end;
         failed_pair++)
        if (!evidence_is_unexplained(evidence, failed_pair))
            suspect_unproven_ends(evidence, failed_pair);
        else if (failed_pair->link.ends[0] != failed_pair->link.ends[1] &&
                 evidence_has_priority(evidence, failed_pair))
            suspect_ends(evidence, failed_pair);
}
