/* Hands work from any thread to one event loop, in order. Posting allocates nothing, so it cannot
 * fail. */
#pragma once

#include <stddef.h>

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

struct event_base;
struct mailbox;

/* Embed one in what is sent. It belongs to the mailbox until `deliver` is called. */
struct mail {
    struct mail *next;
    void (*deliver)(struct mail *mail);
};

/* NULL and errno on failure. */
struct mailbox *mailbox_new(struct event_base *base);

/* Delivers what is left. No thread may still post, and a delivery may not call this. */
void mailbox_free(struct mailbox *mailbox);

void mailbox_post(struct mailbox *mailbox, struct mail *mail, void (*deliver)(struct mail *mail));
