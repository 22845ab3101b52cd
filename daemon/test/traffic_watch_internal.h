/* What the files of a traffic watch share. The watch is open in each call. */
#pragma once

#include "test/traffic_watch.h"

static inline bool traffic_watch_is_light(const struct traffic_watch *watch)
{
    return watch->terms.ping_bytes > 0;
}

/* traffic_watch_reading.c */

void traffic_watch_add_reading(struct traffic_watch *watch, const struct traffic *traffic,
                               int64_t begun_ns);

/* The tests that share a port also share its readings. */
void traffic_watch_read(struct traffic_watch *watch);

/* Whatever is sent shows in a reading within this time. */
int64_t traffic_watch_showing_ns(const struct traffic_watch *watch);

/* A NIC's interface counts none of its RDMA. */
bool traffic_watch_shows_rdma(const struct traffic_watch *watch, const struct traffic *traffic);

void traffic_watch_look_for_processes(struct traffic_watch *watch);

void traffic_watch_mark_foreign(struct traffic_watch *watch);

/* The kernel's connections are listed with all queue pairs, so only before the test makes its own.
 * A ping takes too little time to look twice, and looks when it ends. */
void traffic_watch_mark_holders(struct traffic_watch *watch);

/* traffic_watch_account.c */

void traffic_watch_bound(struct traffic_watch *watch, struct own_source *source,
                         const double most[2], int64_t known_ns, const double least[2]);

/* Allows for anything up to `cap` that the source may have done since `since_ns`, and for nothing
 * after now. */
void traffic_watch_write_off(struct traffic_watch *watch, struct own_source *source,
                             int64_t since_ns, double cap);

void traffic_watch_apply_their_report(struct traffic_watch *watch, bool last);
