#include "base/mailbox.h"

#include <errno.h>
#include <event2/event.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct mailbox {
    pthread_mutex_t lock;
    struct mail *first;
    struct mail **tail;
    /* Not event_active(), which wakes the loop while it holds the lock that the loop needs next. */
    int wake_fd;
    struct event *wake;
};

static void deliver_all(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct mailbox *mailbox = arg;
    eventfd_t rings;
    eventfd_read(mailbox->wake_fd, &rings);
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

static void release(struct mailbox *mailbox)
{
    if (mailbox->wake)
        event_free(mailbox->wake);
    if (mailbox->wake_fd >= 0)
        close(mailbox->wake_fd);
    pthread_mutex_destroy(&mailbox->lock);
    free(mailbox);
}

struct mailbox *mailbox_new(struct event_base *base)
{
    struct mailbox *mailbox = calloc(1, sizeof *mailbox);
    if (!mailbox)
        return NULL;
    pthread_mutex_init(&mailbox->lock, NULL);
    mailbox->tail = &mailbox->first;
    mailbox->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (mailbox->wake_fd >= 0)
        mailbox->wake =
            event_new(base, mailbox->wake_fd, EV_READ | EV_PERSIST, deliver_all, mailbox);
    if (mailbox->wake && event_add(mailbox->wake, NULL) == 0)
        return mailbox;
    int error = errno;
    release(mailbox);
    errno = error;
    return NULL;
}

void mailbox_free(struct mailbox *mailbox)
{
    if (!mailbox)
        return;
    do
        deliver_all(-1, 0, mailbox);
    while (mailbox->first);
    release(mailbox);
}

void mailbox_post(struct mailbox *mailbox, struct mail *mail, void (*deliver)(struct mail *mail))
{
    mail->next = NULL;
    mail->deliver = deliver;
    pthread_mutex_lock(&mailbox->lock);
    /* Only the first mail writes the eventfd. So the loop cannot deliver it, and free the mailbox,
     * before that write. */
    int wake_fd = mailbox->first ? -1 : mailbox->wake_fd;
    *mailbox->tail = mail;
    mailbox->tail = &mail->next;
    pthread_mutex_unlock(&mailbox->lock);
    if (wake_fd >= 0)
        eventfd_write(wake_fd, 1);
}
