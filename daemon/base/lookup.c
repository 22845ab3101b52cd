#include "base/lookup.h"

#include <errno.h>
#include <netdb.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/address.h"
#include "base/offload.h"
#include "base/text.h"

struct lookup {
    atomic_int owners; /* the caller and the thread */
    atomic_bool answered;
    int bell;
    char name[ADDRESS_HOST_BYTES];
    struct lookup_answer answer;
};

/* RFC 6761 keeps these names for loopback, which not every libc knows. */
static bool is_localhost(const char *name)
{
    const char *dot = strrchr(name, '.');
    return strcasecmp(dot ? dot + 1 : name, "localhost") == 0;
}

static void find_addresses(const char *name, struct lookup_answer *answer)
{
    if (is_localhost(name)) {
        address_ip_from_text("127.0.0.1", &answer->addresses[answer->count++]);
        answer->addresses[answer->count++] = in6addr_loopback;
        return;
    }
    struct addrinfo *found;
    answer->error = getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (answer->error)
        return;
    for (const struct addrinfo *at = found; at && answer->count < LOOKUP_MAX_ADDRESSES;
         at = at->ai_next)
        answer->count += address_ip_from_socket(at->ai_addr, &answer->addresses[answer->count]);
    freeaddrinfo(found);
    if (answer->count == 0)
        answer->error = EAI_NONAME;
}

static void *run(void *arg)
{
    struct lookup *lookup = arg;
    find_addresses(lookup->name, &lookup->answer);
    lookup->answered = true;
    eventfd_write(lookup->bell, 1);
    lookup_free(lookup);
    return NULL;
}

struct lookup *lookup_start(const char *name)
{
    struct lookup *lookup = calloc(1, sizeof *lookup);
    if (!lookup)
        return NULL;
    lookup->owners = 2;
    text_copy(lookup->name, sizeof lookup->name, name);
    lookup->bell = eventfd(0, EFD_CLOEXEC);
    pthread_t thread = 0;
    int error = lookup->bell < 0 ? errno : offload_spawn(&thread, "lookup", run, lookup);
    if (!error) {
        pthread_detach(thread);
        return lookup;
    }
    if (lookup->bell >= 0)
        close(lookup->bell);
    free(lookup);
    errno = error;
    return NULL;
}

int lookup_fd(const struct lookup *lookup)
{
    return lookup->bell;
}

const struct lookup_answer *lookup_answer(const struct lookup *lookup)
{
    return lookup->answered ? &lookup->answer : NULL;
}

void lookup_free(struct lookup *lookup)
{
    if (!lookup || --lookup->owners > 0)
        return;
    close(lookup->bell);
    free(lookup);
}
