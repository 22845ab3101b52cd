#include "peer/resolver.h"

#include <errno.h>
#include <event2/event.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "base/address.h"
#include "base/cache.h"
#include "base/hostlist.h"
#include "base/text.h"

/* A look-up that has not been answered. */
struct question {
    LIST_ENTRY(question) link;
    struct resolver *resolver;
    char name[ADDRESS_HOST_BYTES];
    int64_t asked_ns;
    struct lookup *lookup;
    struct event *answered;
    LIST_HEAD(, resolver_wait) waits;
};

struct known_name {
    int64_t asked_ns;
    struct lookup_answer answer;
};

struct resolver {
    struct event_base *base;
    struct cache *known;
    LIST_HEAD(, question) questions;
    size_t question_count;
    int64_t now_ns; /* as last told */
};

struct resolver *resolver_new(struct event_base *base)
{
    struct resolver *resolver = malloc(sizeof *resolver);
    if (!resolver)
        return NULL;
    *resolver = (struct resolver){
        .base = base,
        .known = cache_new(sizeof(struct known_name), HOSTLIST_MAX_HOSTS, RESOLVER_FRESH_NS),
    };
    if (resolver->known)
        return resolver;
    free(resolver);
    return NULL;
}

static void question_free(struct question *question)
{
    if (question->answered)
        event_free(question->answered);
    lookup_free(question->lookup);
    free(question);
}

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    for (struct question *next = LIST_FIRST(&resolver->questions), *question; (question = next);) {
        next = LIST_NEXT(question, link);
        question_free(question);
    }
    cache_free(resolver->known);
    free(resolver);
}

static void remember(const struct question *question, const struct lookup_answer *answer)
{
    struct cache *cache = question->resolver->known;
    int64_t now_ns = question->resolver->now_ns;
    struct known_name *known = cache_find(cache, question->name, now_ns);
    if (!known && answer->count > 0)
        known = cache_add(cache, question->name, now_ns);
    /* Old addresses are dropped when the name server says that the name is gone, but not when it
     * fails to answer. */
    if (known && (answer->count > 0 || answer->error == EAI_NONAME))
        *known = (struct known_name){question->asked_ns, *answer};
}

static void on_answer(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct question *question = arg;
    const struct lookup_answer *answer = lookup_answer(question->lookup);
    LIST_REMOVE(question, link);
    question->resolver->question_count--;
    remember(question, answer);
    for (struct resolver_wait *wait; (wait = LIST_FIRST(&question->waits));) {
        resolver_cancel(wait);
        wait->done(wait, answer);
    }
    question_free(question);
}

/* The open question about `name`, or a new one. NULL and errno on failure. */
static struct question *question_about(struct resolver *resolver, const char *name, int64_t now_ns)
{
    struct question *question;
    LIST_FOREACH (question, &resolver->questions, link)
        if (strcmp(question->name, name) == 0)
            return question;
    if (resolver->question_count >= HOSTLIST_MAX_HOSTS) {
        errno = EAGAIN;
        return NULL;
    }
    if (!(question = malloc(sizeof *question)))
        return NULL;
    *question =
        (struct question){.resolver = resolver, .asked_ns = now_ns, .lookup = lookup_start(name)};
    if (question->lookup)
        question->answered =
            event_new(resolver->base, lookup_fd(question->lookup), EV_READ, on_answer, question);
    if (!question->answered || event_add(question->answered, NULL) != 0) {
        int error = errno;
        question_free(question);
        errno = error;
        return NULL;
    }
    text_copy(question->name, sizeof question->name, name);
    LIST_INSERT_HEAD(&resolver->questions, question, link);
    resolver->question_count++;
    return question;
}

const struct lookup_answer *resolver_recall(struct resolver *resolver, const char *name,
                                            int64_t now_ns)
{
    resolver->now_ns = now_ns;
    struct known_name *known = cache_find(resolver->known, name, now_ns);
    if (!known || known->answer.count == 0)
        return NULL;
    if (now_ns - known->asked_ns >= RESOLVER_FRESH_NS && question_about(resolver, name, now_ns))
        known->asked_ns = now_ns;
    return &known->answer;
}

bool resolver_ask(struct resolver *resolver, const char *name, int64_t now_ns,
                  struct resolver_wait *wait)
{
    resolver->now_ns = now_ns;
    struct question *question = question_about(resolver, name, now_ns);
    if (!question)
        return false;
    LIST_INSERT_HEAD(&question->waits, wait, link);
    wait->waiting = true;
    return true;
}

void resolver_cancel(struct resolver_wait *wait)
{
    if (wait->waiting)
        LIST_REMOVE(wait, link);
    wait->waiting = false;
}
