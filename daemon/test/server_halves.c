#include "test/server_halves.h"

static struct half *find(const struct server_halves *halves, int64_t port, bool server)
{
    struct half *half;
    TAILQ_FOREACH (half, halves, link)
        if (half->terms.port == port && (half->remote != NULL) == server)
            return half;
    return NULL;
}

bool server_halves_is_taken(const struct server_halves *halves, int64_t port)
{
    return find(halves, port, true);
}

void server_halves_enter(struct server_halves *halves, struct half *half)
{
    struct half *other = find(halves, half->terms.port, !half->remote);
    if (!other) {
        half->waiting = true;
        TAILQ_INSERT_TAIL(halves, half, link);
        return;
    }
    server_halves_leave(halves, other);
    /* The server half last, since it is freed as it hears. */
    struct half *server = half->remote ? half : other;
    struct half *test = half->remote ? other : half;
    test->met(test, server);
    server->met(server, test);
}

void server_halves_leave(struct server_halves *halves, struct half *half)
{
    if (half->waiting)
        TAILQ_REMOVE(halves, half, link);
    half->waiting = false;
}
