/* From an incast's counts to findings, words and verdicts. Every comparison is written so that a
 * NaN makes it false. */
#include "localize/congestion.h"

#include "base/text.h"

/* Fewer marks, pauses or resends than this may be chance. */
#define FEWEST_EVENTS 10

#define SAY(text, ...) text_append(text, CONGESTION_TEXT_BYTES, __VA_ARGS__)

/* What the counters prove. Without a counter, neither a sign nor its opposite holds. */
struct signs {
    bool marked;
    bool paused, unpaused;
    bool lost, lossless;
    bool congested;
    bool one_path; /* what was lost may be a cable's doing */
};

/* Why the counters say nothing of ECN and PFC, or NULL. */
static const char *why_unreadable(const struct congestion *congestion)
{
    if (congestion->senders == 0)
        return "no sender's test ran";
    if (!congestion->roce)
        return "they belong to RoCE, and this port is of another kind";
    if (congestion->busy)
        return "the ports' counters may include others' traffic";
    if (isnan(congestion->counts[CONGESTION_MARKED]))
        return "the target's port shows no counter of ECN marks";
    return NULL;
}

static struct signs read_signs(const struct congestion *congestion)
{
    const double *counts = congestion->counts;
    if (why_unreadable(congestion))
        return (struct signs){.congested = congestion->full};
    struct signs signs = {
        .marked = counts[CONGESTION_MARKED] >= FEWEST_EVENTS,
        .paused = counts[CONGESTION_PAUSE_RECEIVED] >= FEWEST_EVENTS,
        .unpaused = counts[CONGESTION_PAUSE_RECEIVED] < FEWEST_EVENTS,
        .lost = counts[CONGESTION_RESENDS] >= FEWEST_EVENTS,
        .lossless = counts[CONGESTION_RESENDS] < FEWEST_EVENTS,
        .one_path =
            congestion->damaged || (congestion->resending_senders == 1 && congestion->senders > 1),
    };
    signs.congested = signs.marked || signs.paused || congestion->full;
    return signs;
}

static void read_loss(const struct congestion *congestion, const struct signs *signs,
                      struct congestion_reading *reading)
{
    char *text = reading->text[CONGESTION_OF_CONTROL];
    if (!signs->lost)
        return;
    SAY(text, "Lost packets were sent again %.0f times", congestion->counts[CONGESTION_RESENDS]);
    if (signs->one_path) {
        SAY(text, ", but %s, so the cause may be a cable and not congestion. ",
            congestion->damaged ? "a port also counted damage" : "only by one sender");
    } else if (!signs->congested) {
        SAY(text, ", but nothing shows that the port was congested, so the cause is not known. ");
    } else {
        reading->found[CONGESTION_LOSSY] = true;
        SAY(text, " under congestion, so this class is lossy%s. ",
            signs->paused ? " in spite of pauses: look for a hop without PFC or without headroom"
                          : "");
    }
}

static void read_marks(const struct congestion *congestion, const struct signs *signs,
                       struct congestion_reading *reading)
{
    double marks = congestion->counts[CONGESTION_MARKED];
    double pauses = congestion->counts[CONGESTION_PAUSE_RECEIVED];
    char *text = reading->text[CONGESTION_OF_CONTROL];
    /* A queue that marks before it pauses marks every packet that it later pauses for. */
    if (signs->paused && marks < pauses)
        SAY(text, "The senders were paused %.0f times, and %.0f packets were marked", pauses,
            marks);
    else if (reading->found[CONGESTION_LOSSY] && marks == 0)
        SAY(text, "No packet was marked");
    else
        return;
    reading->found[CONGESTION_NEVER_MARKED] = true;
    SAY(text, ": ECN is off for this class, or its threshold is too high. ");
}

static void read_notifications(const struct congestion *congestion, const struct signs *signs,
                               struct congestion_reading *reading)
{
    const double *counts = congestion->counts;
    double sent = counts[CONGESTION_CNP_SENT];
    double handled = counts[CONGESTION_CNP_HANDLED];
    char *text = reading->text[CONGESTION_OF_CONTROL];
    if (!signs->marked)
        return;
    if (counts[CONGESTION_CNP_IGNORED] >= FEWEST_EVENTS)
        SAY(text,
            "The senders ignored %.0f congestion notifications: check that congestion control is "
            "on for this priority, first on %s. ",
            counts[CONGESTION_CNP_IGNORED], congestion->ignoring);
    else if (sent == 0)
        SAY(text,
            "The target got %.0f marked packets and sent no congestion notification: check that "
            "its congestion control is on for this priority. ",
            counts[CONGESTION_MARKED]);
    else if (sent >= FEWEST_EVENTS && handled < sent / 2)
        SAY(text,
            "The target sent %.0f congestion notifications, and the senders handled %.0f: check "
            "how the switches treat the notifications' class. ",
            sent, handled);
    else
        return;
    reading->found[CONGESTION_NOTIFICATIONS_LOST] = true;
}

/* For when nothing was found amiss. */
static void read_health(const struct congestion *congestion, const struct signs *signs,
                        struct congestion_reading *reading)
{
    const double *counts = congestion->counts;
    char *text = reading->text[CONGESTION_OF_CONTROL];
    const char *lacking = NULL;
    if (isnan(counts[CONGESTION_CNP_SENT] + counts[CONGESTION_CNP_HANDLED]))
        lacking = "notifications";
    else if (!signs->paused && !signs->unpaused)
        lacking = "pauses";
    else if (!signs->lossless)
        lacking = "lost packets";
    reading->healthy = signs->marked && !lacking && counts[CONGESTION_CNP_HANDLED] > 0;
    if (reading->healthy)
        SAY(text,
            "ECN held the senders back: %.0f packets were marked, and the senders handled %.0f of "
            "%.0f notifications, with %.0f pauses and %.0f resends. ",
            counts[CONGESTION_MARKED], counts[CONGESTION_CNP_HANDLED], counts[CONGESTION_CNP_SENT],
            counts[CONGESTION_PAUSE_RECEIVED], counts[CONGESTION_RESENDS]);
    else if (lacking)
        SAY(text,
            "%.0f packets were marked, but what ECN and PFC did cannot be told, since a port shows "
            "no counter of %s. ",
            counts[CONGESTION_MARKED], lacking);
    else
        SAY(text,
            "What ECN and PFC do cannot be told from %.0f marks and %.0f pauses: the incast did "
            "not congest the port enough. Use more senders, or a longer test. ",
            counts[CONGESTION_MARKED], counts[CONGESTION_PAUSE_RECEIVED]);
}

static void read_control(const struct congestion *congestion, const struct signs *signs,
                         struct congestion_reading *reading)
{
    char *text = reading->text[CONGESTION_OF_CONTROL];
    if (why_unreadable(congestion)) {
        SAY(text, "What ECN and PFC did cannot be told, since %s. ", why_unreadable(congestion));
        return;
    }
    read_loss(congestion, signs, reading);
    read_marks(congestion, signs, reading);
    read_notifications(congestion, signs, reading);
    if (!text[0])
        read_health(congestion, signs, reading);
    if (congestion->counts[CONGESTION_PAUSE_SENT] >= FEWEST_EVENTS)
        SAY(text, "The target paused its switch %.0f times, so the host itself is a bottleneck. ",
            congestion->counts[CONGESTION_PAUSE_SENT]);
}

static enum verdict verdict_of(bool failed, bool passed)
{
    if (failed)
        return VERDICT_FAIL;
    return passed ? VERDICT_PASS : VERDICT_INCONCLUSIVE;
}

static enum verdict judge_control(enum congestion_control expected, const struct signs *signs,
                                  const struct congestion_reading *reading)
{
    bool lossy = reading->found[CONGESTION_LOSSY];
    bool unheard = reading->found[CONGESTION_NOTIFICATIONS_LOST];
    if (expected == CONTROL_PFC)
        return verdict_of(lossy || signs->marked, signs->paused && signs->lossless);
    if (expected == CONTROL_LOSSY)
        return verdict_of(signs->paused || unheard, signs->unpaused && (signs->marked || lossy));
    return verdict_of(lossy || unheard || reading->found[CONGESTION_NEVER_MARKED],
                      reading->healthy);
}

static void describe_priorities(const struct congestion *congestion, char *text)
{
    unsigned sent = congestion->priorities[WAY_SEND];
    bool differ = __builtin_popcount(sent) > 1;
    const char *joint = "The traffic ";
    for (int priority = 0; priority < COUNTER_PRIORITIES; priority++) {
        if (!(sent >> priority & 1))
            continue;
        SAY(text, "%sleft %s on priority %d", joint,
            differ ? congestion->first_on_priority[priority] : "the senders", priority);
        joint = " and ";
    }
    for (int priority = 0; priority < COUNTER_PRIORITIES; priority++) {
        if (!(congestion->priorities[WAY_RECEIVE] >> priority & 1))
            continue;
        SAY(text, "%sarrived on priority %d", joint, priority);
        joint = " and ";
    }
    SAY(text, ". ");
}

static void read_priority(const struct congestion *congestion, const struct signs *signs,
                          const struct congestion_expect *expect,
                          struct congestion_reading *reading)
{
    char *text = reading->text[CONGESTION_OF_PRIORITY];
    unsigned arrived = congestion->busy ? 0 : congestion->priorities[WAY_RECEIVE];
    unsigned seen = congestion->busy ? 0 : congestion->priorities[WAY_SEND] | arrived;
    bool expected = expect->priority >= 0;
    bool astray = expected ? (seen & ~(1U << expect->priority)) != 0 : __builtin_popcount(seen) > 1;
    bool misses_pfc =
        congestion->misses_pfc && !expected && expect->control != CONTROL_LOSSY && !signs->paused;
    bool known = seen && !congestion->priority_unknown;
    reading->priority = __builtin_popcount(arrived) == 1 ? (double)__builtin_ctz(arrived) : NAN;
    reading->found[CONGESTION_WRONG_PRIORITY] = astray || misses_pfc;
    reading->verdicts[CONGESTION_OF_PRIORITY] = verdict_of(astray, known);
    if (seen)
        describe_priorities(congestion, text);
    if (misses_pfc)
        SAY(text, "The hosts have PFC, but not on the priority of this traffic class. ");
    if (astray || misses_pfc)
        SAY(text, "Check test.traffic_class, and that every NIC and switch trusts DSCP. ");
    else if (expected && !known)
        SAY(text, "Not every port's counters show which priority carried the traffic. ");
}

static double mean_of(double sum, uint32_t runs)
{
    return runs ? sum / runs : NAN;
}

static void read_bystander(const struct congestion *congestion, const struct signs *signs,
                           const struct congestion_expect *expect,
                           struct congestion_reading *reading)
{
    char *text = reading->text[CONGESTION_OF_BYSTANDER];
    const struct bystander_rates *beside = &congestion->beside;
    double limit =
        expect->min_bystander_ratio < 0 ? CONGESTION_BYSTANDER_RATIO : expect->min_bystander_ratio;
    double alone = mean_of(congestion->alone.bits_per_s, congestion->alone.runs);
    reading->alone_bits_per_s = alone;
    reading->beside_bits_per_s = mean_of(beside->bits_per_s, beside->runs);
    double ratio = reading->bystander_ratio = reading->beside_bits_per_s / alone;
    bool slowed = mean_of(beside->undisturbed_bits_per_s, beside->runs) / alone < limit;
    reading->found[CONGESTION_BYSTANDER_SLOWED] = slowed;
    reading->verdicts[CONGESTION_OF_BYSTANDER] =
        verdict_of(slowed, ratio >= limit && signs->congested);
    if (isnan(ratio)) {
        SAY(text, "The bystanders were not measured %s. ",
            isnan(alone) ? "alone: their test failed, or was too short" : "beside the incast");
        return;
    }
    SAY(text, "Beside the incast, the bystanders got %.0f%% of their rate alone", 100 * ratio);
    if (slowed && signs->paused)
        SAY(text, ": pauses spread to them, or they share a full link with it");
    else if (slowed)
        SAY(text, ": they share a link or a queue with it");
    else if (ratio < limit)
        SAY(text, ", but their own hosts were busy enough to account for that");
    else if (!signs->congested)
        SAY(text, ", but nothing shows that the target's port was congested");
    SAY(text, ". ");
}

void congestion_read(const struct congestion *congestion, const struct congestion_expect *expect,
                     struct congestion_reading *reading)
{
    struct signs signs = read_signs(congestion);
    *reading = (struct congestion_reading){0};
    read_control(congestion, &signs, reading);
    reading->verdicts[CONGESTION_OF_CONTROL] = judge_control(expect->control, &signs, reading);
    read_priority(congestion, &signs, expect, reading);
    read_bystander(congestion, &signs, expect, reading);
}

const char *congestion_finding_name(enum congestion_finding finding)
{
    static const char *const names[CONGESTION_FINDINGS] = {
        [CONGESTION_WRONG_PRIORITY] = "wrong_priority",
        [CONGESTION_LOSSY] = "lossy",
        [CONGESTION_NOTIFICATIONS_LOST] = "notifications_lost",
        [CONGESTION_BYSTANDER_SLOWED] = "bystander_slowed",
        [CONGESTION_NEVER_MARKED] = "never_marked",
    };
    return names[finding];
}

const char *congestion_status(const struct congestion_reading *reading)
{
    for (int finding = 0; finding < CONGESTION_FINDINGS; finding++)
        if (reading->found[finding])
            return congestion_finding_name(finding);
    return reading->healthy ? "healthy" : "unknown";
}
