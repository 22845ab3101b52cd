/* /v1/acceptances */

#include "accept/acceptances.h"
#include "accept/request.h"
#include "api/api.h"
#include "api/file_body.h"
#include "api/follower.h"
#include "store/acceptances.h"

static bool shrink_baseline(json_t *body, struct problem *problem)
{
    const json_t *given = json_object_get(body, "baseline");
    json_t *baseline = json_is_object(given) ? accept_baseline_of(given, problem) : NULL;
    if (baseline)
        json_object_set_new(body, "baseline", baseline);
    return baseline || !json_is_object(given);
}

static void screen(struct exchange *exchange, struct api *api, collection_proceed_fn *proceed,
                   void *arg)
{
    file_body_screen(exchange, api, shrink_baseline, proceed, arg);
}

static void *start(struct api *api, json_t *body, void *files, const struct config *config,
                   struct problem *problem)
{
    return acceptances_start(api->acceptances, body, files, config, problem);
}

static void *find(struct api *api, const char *id)
{
    return acceptances_find(api->acceptances, id);
}

static json_t *document(void *acceptance)
{
    return acceptance_document(acceptance);
}

static void cancel(void *acceptance)
{
    acceptance_cancel(acceptance);
}

static void begin_watch(void *acceptance, struct follower *follower)
{
    acceptance_watch(acceptance, follower_sweep_watcher(follower));
}

const struct collection api_acceptances = {
    .path = "/v1/acceptances",
    .file_bytes = TOPOLOGY_FILES_BODY_BYTES,
    .screen = screen,
    .start = start,
    .find = find,
    .document = document,
    .cancel = cancel,
    .watch = begin_watch,
    .unwatch = follower_end_sweep_watch,
    .load = store_get_acceptance,
    .list = store_list_acceptances,
};
