#include "base/mailbox.h"

#include <event2/event.h>
#include <pthread.h>
#include <stdlib.h>

struct mailbox {
    pthread_mutex_t lock;
    struct mail *first;
    struct mail **tail;
    struct event *wake;
};

static void deliver_all(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct mailbox *mailbox = arg;
    pthread_mutex_lock(&mailbox->lock);
    struct mail *mail = mailbox->first;
    mailbox->first = NULL;
    mailbox->tail = &mailbox->first;
    pthread_mutex_unlock(&mailbox->lock);

    while (mail) {
        struct mail *next = mail->next;
        mail->deliver(mail);
        mail = next;
    }
}

struct mailbox *mailbox_new(struct event_base *base)
{
    struct mailbox *mailbox = calloc(1, sizeof *mailbox);
    if (!mailbox)
        return NULL;
    mailbox->wake = event_new(base, -1, 0, deliver_all, mailbox);
    if (!mailbox->wake) {
        free(mailbox);
        return NULL;
    }
    pthread_mutex_init(&mailbox->lock, NULL);
    mailbox->tail = &mailbox->first;
    return mailbox;
}

void mailbox_free(struct mailbox *mailbox)
{
    if (!mailbox)
        return;
    do
        deliver_all(-1, 0, mailbox);
    while (mailbox->first);
    event_free(mailbox->wake);
    pthread_mutex_destroy(&mailbox->lock);
    free(mailbox);
}

void mailbox_post(struct mailbox *mailbox, struct mail *mail, void (*deliver)(struct mail *mail))
{
    mail->next = NULL;
    mail->deliver = deliver;
    /* Waking under the lock keeps the mailbox alive even if this delivery leads to its end. */
    pthread_mutex_lock(&mailbox->lock);
    *mailbox->tail = mail;
    mailbox->tail = &mail->next;
    event_active(mailbox->wake, 0, 0);
    pthread_mutex_unlock(&mailbox->lock);
}
