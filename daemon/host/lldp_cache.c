#include "host/lldp_cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/offload.h"

#define ASK_EVERY_NS (15 * NS_PER_S)
#define PATIENCE_NS (3 * NS_PER_S)
#define WAIT_NS (500 * NS_PER_MS)
/* What LLDP hears commonly lasts so long, which also bridges a restart of lldpd. */
#define KEEP_NS (120 * NS_PER_S)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct lldp_table table;
    enum lldpd_state state;
    int64_t asked_ns; /* 0 before the first time */
    int64_t answered_ns;
    bool asking;
} cache;

/* With the lock held. It takes `table`. */
static void take_outcome(enum lldpd_state state, struct lldp_table table)
{
    if (state == LLDPD_DENIED && cache.state != state)
        log_warning("lldpd cannot be asked for the ports' switches: add this daemon's user to the "
                    "group of lldpd's socket (_lldpd or lldpd), and restart the daemon");
    if (state == LLDPD_SILENT && cache.state != state)
        log_warning("lldpd does not answer, so it cannot tell the ports' switches");
    cache.state = state;
    cache.asking = false;
    if (state == LLDPD_ANSWERS) {
        free(cache.table.entries);
        cache.table = table;
        cache.answered_ns = clock_now_ns();
    } else {
        free(table.entries);
    }
}

static void *ask(void *arg)
{
    struct lldp_table table = {0};
    enum lldpd_state state = lldpd_ask(&table, clock_now_ns() + PATIENCE_NS);
    pthread_mutex_lock(&lock);
    take_outcome(state, table);
    pthread_mutex_unlock(&lock);
    return arg;
}

static void begin_asking(void)
{
    pthread_t thread;
    enum lldpd_state state = lldpd_find();
    cache.asked_ns = clock_now_ns();
    if (state != LLDPD_SILENT)
        take_outcome(state, (struct lldp_table){0});
    else if ((cache.asking = offload_spawn(&thread, "lldp", ask, NULL) == 0))
        pthread_detach(thread);
}

void lldp_cache_refresh(bool fresh)
{
    pthread_mutex_lock(&lock);
    if (!cache.asking &&
        (fresh || !cache.asked_ns || clock_now_ns() - cache.asked_ns > ASK_EVERY_NS))
        begin_asking();
    while (fresh && cache.asking && cache.state != LLDPD_SILENT &&
           clock_now_ns() - cache.asked_ns < WAIT_NS) {
        pthread_mutex_unlock(&lock);
        usleep(NS_PER_MS / NS_PER_US);
        pthread_mutex_lock(&lock);
    }
    pthread_mutex_unlock(&lock);
}

void lldp_cache_find(const char *netdev, struct neighbour *neighbour)
{
    pthread_mutex_lock(&lock);
    if (cache.table.count > 0 && clock_now_ns() - cache.answered_ns < KEEP_NS) {
        struct netdev_members members = port_netdev_members(netdev);
        lldp_choose(&cache.table, &members, neighbour);
    }
    pthread_mutex_unlock(&lock);
}

enum lldpd_state lldp_cache_state(void)
{
    pthread_mutex_lock(&lock);
    bool overdue = cache.asking && clock_now_ns() - cache.asked_ns >= WAIT_NS;
    enum lldpd_state state = overdue ? LLDPD_SILENT : cache.state;
    pthread_mutex_unlock(&lock);
    return state;
}
