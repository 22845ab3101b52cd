/* What the history says of itself: its state, and what it has lost or evicted. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "store/internal.h"

#define TALLY_TEXT_BYTES 256

void tally_add(struct store_tally *tally, const struct store_tally *more)
{
    if (!more->tests && !more->sweeps && !more->links)
        return;
    tally->tests += more->tests;
    tally->sweeps += more->sweeps;
    tally->links += more->links;
    tally->first_ms = tally->first_ms ? MIN(tally->first_ms, more->first_ms) : more->first_ms;
    tally->last_ms = MAX(tally->last_ms, more->last_ms);
}

void tally_describe(const struct store_tally *tally, char *text, size_t size)
{
    const struct {
        int64_t count;
        const char *noun;
    } parts[] = {{tally->tests, "test"}, {tally->sweeps, "sweep"}, {tally->links, "sweep link"}};
    *text = '\0';
    for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
        if (parts[i].count)
            text_append(text, size, "%s%" PRId64 " %s%s", *text ? " and " : "", parts[i].count,
                        parts[i].noun, parts[i].count == 1 ? "" : "s");
    char first[CLOCK_TEXT_BYTES];
    char last[CLOCK_TEXT_BYTES];
    clock_format(tally->first_ms, first);
    clock_format(tally->last_ms, last);
    if (*text)
        text_append(text, size, ", between %s and %s", first, last);
}

struct store_tally tally_if_recent(const struct store *store, struct store_tally tally)
{
    bool old = store->max_age_s > 0 && (clock_wall_ms() - tally.last_ms) / 1000 > store->max_age_s;
    return old ? (struct store_tally){0} : tally;
}

/* Whether there is anything to tell. */
static bool describe_recent(const struct store *store, struct store_tally tally,
                            char text[TALLY_TEXT_BYTES])
{
    tally = tally_if_recent(store, tally);
    tally_describe(&tally, text, TALLY_TEXT_BYTES);
    return *text != '\0';
}

void store_refuse_missing(const struct store *store, const char *what, const char *id,
                          struct problem *problem)
{
    char text[TALLY_TEXT_BYTES];
    struct store_tally evicted = store->health.evicted;
    evicted.links = 0;
    problem_set(problem, 404, "not_found", "This host has no %s \"%s\".", what, id);
    if (describe_recent(store, store->lost, text))
        text_append(problem->detail, sizeof problem->detail, " Its history lost %s.", text);
    if (describe_recent(store, evicted, text))
        text_append(problem->detail, sizeof problem->detail, " For max_bytes it removed %s.", text);
}

/* Takes `detail`. */
static void add_finding(json_t *findings, const char *code, json_t *detail, const char *hint)
{
    json_array_append_new(findings,
                          json_pack("{s:s, s:s, s:n, s:n, s:o, s:s}", "code", code, "severity",
                                    "warning", "device", "port", "detail", detail, "hint", hint));
}

json_t *store_findings(const struct store *store)
{
    const struct store_health *health = &store->health;
    char text[TALLY_TEXT_BYTES];
    json_t *findings = json_array();
    bool waiting = describe_recent(store, store->unsaved, text);
    if (health->code)
        add_finding(findings, health->code,
                    waiting ? json_sprintf("%s In memory only: %s.", health->detail, text)
                            : json_string(health->detail),
                    health->hint);
    if (describe_recent(store, store->lost, text))
        add_finding(findings, "history_lost",
                    json_sprintf("The history lost %s: the disk did not take them.", text),
                    "The other host of a test has its own copy. To clear this finding, remove "
                    "history.lost from the state directory and restart the daemon.");
    if (describe_recent(store, health->evicted, text))
        add_finding(findings, "history_evicted",
                    json_sprintf("To stay within max_bytes, the history dropped %s.", text),
                    "Raise max_bytes under [history], or lower max_age_s. A sweep's `dropped` "
                    "says what it lacks.");
    return findings;
}
