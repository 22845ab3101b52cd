/* Messages to systemd. Without it, or without libsystemd, they do nothing. */
#pragma once

struct event;
struct event_base;

void notify_ready(void);
void notify_reloading(void);
void notify_stopping(void);

/* Feeds the watchdog from the loop, so that a stuck loop is restarted. Returns the timer for the
 * caller to free, or NULL when there is no watchdog. */
struct event *notify_start_watchdog(struct event_base *base);
