#include "api/port_screen.h"

#include <stdlib.h>

#include "base/offload.h"
#include "path/contradiction.h"

struct screening {
    struct job job;
    struct exchange *exchange;
    void (*proceed)(struct exchange *exchange, void *arg);
    void *arg;
    const struct config *config;
    struct request request;
    struct problem problem;
    bool passed;
};

static void check(struct job *job)
{
    struct screening *screening = CONTAINER_OF(job, struct screening, job);
    struct port_list list;
    screening->passed =
        !port_list_read(screening->config, 0, &list) ||
        contradiction_check(&list, &screening->request, ROLE_LOCAL, &screening->problem);
    port_list_clear(&list);
}

static void conclude(struct job *job)
{
    struct screening *screening = CONTAINER_OF(job, struct screening, job);
    /* Its Idempotency-Key went with the caller, whose retry would then start a second test. */
    if (exchange_caller_has_left(screening->exchange))
        exchange_refuse_with(screening->exchange, 503, "unavailable", "The caller has gone.");
    else if (screening->passed)
        screening->proceed(screening->exchange, screening->arg);
    else
        exchange_refuse(screening->exchange, &screening->problem);
    free(screening);
}

void port_screen(struct exchange *exchange, struct api *api,
                 void (*proceed)(struct exchange *exchange, void *arg), void *arg)
{
    struct screening *screening = malloc(sizeof *screening);
    if (!screening) {
        exchange_refuse_no_memory(exchange);
        return;
    }
    *screening = (struct screening){.exchange = exchange,
                                    .proceed = proceed,
                                    .arg = arg,
                                    .config = exchange_config(exchange),
                                    .passed = true};
    json_t *body = exchange_json(exchange, &screening->problem);
    bool doubtful =
        json_object_get(body, "local") &&
        request_parse(body, screening->config, &screening->request, &screening->problem) &&
        contradiction_is_possible(&screening->request, ROLE_LOCAL);
    json_decref(body);
    if (doubtful)
        offload_submit(api->offload, &screening->job, check, conclude);
    else
        conclude(&screening->job);
}
