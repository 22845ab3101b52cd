#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/offload.h"
#include "base/text.h"
#include "fleet/source_internal.h"

struct source {
    atomic_int owners; /* the main thread and its own */
    pthread_t thread;
    const struct config *config;
    void (*follow)(struct source *source);
    int stop;
    int news;
    _Atomic int64_t reading_since_ns;

    pthread_mutex_t lock; /* of the rest */
    const struct members *published;
    struct source_failure failure;
};

static void destroy(struct source *source)
{
    if (source->stop >= 0)
        close(source->stop);
    if (source->news >= 0)
        close(source->news);
    members_unref(source->published);
    config_unref(source->config);
    free(source);
}

static void release(struct source *source)
{
    if (--source->owners == 0)
        destroy(source);
}

static void *run(void *arg)
{
    struct source *source = arg;
    source->follow(source);
    release(source);
    return NULL;
}

struct source *source_start(const struct config *config, void (*follow)(struct source *source))
{
    struct source *source = malloc(sizeof *source);
    if (!source)
        return NULL;
    *source = (struct source){.owners = 2,
                              .config = config_ref(config),
                              .follow = follow,
                              .stop = eventfd(0, EFD_CLOEXEC),
                              .news = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    int error = source->stop < 0 || source->news < 0
                    ? errno
                    : offload_spawn(&source->thread, "fleet", run, source);
    if (!error)
        return source;
    destroy(source);
    errno = error;
    return NULL;
}

void source_stop(struct source *source, int64_t wait_ns)
{
    if (!source)
        return;
    eventfd_write(source->stop, 1);
    int64_t until_ns = clock_wall_ms() * NS_PER_MS + wait_ns;
    struct timespec until = {until_ns / NS_PER_S, until_ns % NS_PER_S};
    if (pthread_timedjoin_np(source->thread, NULL, &until) != 0)
        pthread_detach(source->thread);
    release(source);
}

int source_news_fd(const struct source *source)
{
    return source->news;
}

const struct members *source_take(struct source *source, struct source_failure *failure)
{
    eventfd_read(source->news, &(eventfd_t){0});
    pthread_mutex_lock(&source->lock);
    const struct members *members = source->published;
    source->published = NULL;
    *failure = source->failure;
    pthread_mutex_unlock(&source->lock);
    return members;
}

int64_t source_reading_ns(const struct source *source)
{
    int64_t since_ns = source->reading_since_ns;
    return since_ns ? clock_now_ns() - since_ns : 0;
}

const struct config *source_config(const struct source *source)
{
    return source->config;
}

int source_stop_fd(const struct source *source)
{
    return source->stop;
}

bool source_wait(struct source *source, int64_t span_ns)
{
    struct pollfd stop = {.fd = source->stop, .events = POLLIN};
    return poll(&stop, 1, (int)(span_ns / NS_PER_MS)) <= 0;
}

int64_t source_jitter(int64_t span_ns)
{
    uint16_t share = 0;
    (void)!getrandom(&share, sizeof share, 0);
    return span_ns / 2 + span_ns / UINT16_MAX * share;
}

void source_publish(struct source *source, const struct members *members)
{
    pthread_mutex_lock(&source->lock);
    const struct members *untaken = source->published;
    source->published = members;
    pthread_mutex_unlock(&source->lock);
    members_unref(untaken);
    eventfd_write(source->news, 1);
}

void source_report(struct source *source, const char *why, bool only_of_leaves)
{
    pthread_mutex_lock(&source->lock);
    text_copy(source->failure.why, sizeof source->failure.why, why);
    source->failure.only_of_leaves = only_of_leaves;
    pthread_mutex_unlock(&source->lock);
    eventfd_write(source->news, 1);
}

void source_poll(struct source *source,
                 const struct members *(*read)(struct source *source, char why[SOURCE_WHY_BYTES]))
{
    do {
        char why[SOURCE_WHY_BYTES] = "out of memory";
        source->reading_since_ns = clock_now_ns();
        const struct members *members = read(source, why);
        source->reading_since_ns = 0;
        source_report(source, members ? "" : why, false);
        if (members)
            source_publish(source, members);
    } while (source_wait(source, source_jitter(source->config->fleet.refresh_s * NS_PER_S)));
}

bool source_prefers_ipv6(const struct config *config)
{
    struct address listen;
    struct in6_addr ip;
    return address_parse(config->listen, &listen) && address_ip_from_text(listen.host, &ip) &&
           !IN6_IS_ADDR_V4MAPPED(&ip) && !IN6_IS_ADDR_UNSPECIFIED(&ip);
}
