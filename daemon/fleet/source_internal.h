/* A source of members, which runs on a thread of its own and may block there. */
#pragma once

#include "base/members.h"

#define SOURCE_WHY_BYTES 512

struct source;

struct source_failure {
    char why[SOURCE_WHY_BYTES]; /* empty while the source works */
    bool only_of_leaves;        /* the hosts are up to date */
};

/* source.c, for the main thread. */

/* `follow` runs on the new thread until source_wait returns false. NULL and errno on failure. */
struct source *source_start(const struct config *config, void (*follow)(struct source *source));

/* Waits at most `wait_ns` for the thread, which otherwise ends by itself. Takes NULL. */
void source_stop(struct source *source, int64_t wait_ns);

/* Readable when there is something to take. */
int source_news_fd(const struct source *source);

/* The members that were published since the last call, which the caller then owns; or NULL. */
const struct members *source_take(struct source *source, struct source_failure *failure);

/* How long the thread has been in one source_poll reading; 0 outside of one. */
int64_t source_reading_ns(const struct source *source);

/* source.c, for the source's thread. */

const struct config *source_config(const struct source *source);

/* Readable once the source is to stop. */
int source_stop_fd(const struct source *source);

/* False, at once, when the source is to stop. */
bool source_wait(struct source *source, int64_t span_ns);

/* From a half to one and a half of the span, so that daemons which started together drift apart. */
int64_t source_jitter(int64_t span_ns);

/* Takes `members`. */
void source_publish(struct source *source, const struct members *members);

/* An empty `why` says that the source works. */
void source_report(struct source *source, const char *why, bool only_of_leaves);

/* Publishes and reports what `read` gives, about every refresh_s, until the source is to stop. */
void source_poll(struct source *source,
                 const struct members *(*read)(struct source *source, char why[SOURCE_WHY_BYTES]));

/* Whether hosts that have addresses of both families are called at the IPv6 one. */
bool source_prefers_ipv6(const struct config *config);

/* The sources. */

void source_follow_file(struct source *source);
void source_follow_dns(struct source *source);
void source_follow_kubernetes(struct source *source);
