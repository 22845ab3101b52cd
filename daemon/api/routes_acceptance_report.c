/* /v1/acceptances/ID/report and /junit */
#include <stdlib.h>

#include "accept/report.h"
#include "api/api.h"
#include "api/collection.h"
#include "base/offload.h"

struct rendering {
    struct job job;
    struct api *api;
    struct exchange *exchange;
    report_fn *render;
    const char *media_type;
    json_t *acceptance;
    char *text;
    size_t size;
};

static void render(struct job *job)
{
    struct rendering *work = CONTAINER_OF(job, struct rendering, job);
    work->text = work->render(work->acceptance, &work->size);
}

static void reply(struct job *job)
{
    struct rendering *work = CONTAINER_OF(job, struct rendering, job);
    exchange_add_header(work->exchange, "Content-Security-Policy", REPORT_POLICY);
    exchange_reply_bytes(work->exchange, 200, work->media_type, work->text, work->size);
    json_decref(work->acceptance);
    free(work);
}

static void submit(json_t *acceptance, const struct problem *problem, void *arg)
{
    struct rendering *work = arg;
    if (acceptance) {
        work->acceptance = json_incref(acceptance);
        offload_submit_low(work->api->discovery, &work->job, render, reply);
        return;
    }
    if (problem)
        exchange_refuse(work->exchange, problem);
    else
        exchange_refuse_no_memory(work->exchange);
    free(work);
}

static void serve(struct exchange *exchange, struct api *api, report_fn *form,
                  const char *media_type)
{
    struct rendering *work = malloc(sizeof *work);
    if (!work) {
        exchange_refuse_no_memory(exchange);
        return;
    }
    *work = (struct rendering){
        .api = api, .exchange = exchange, .render = form, .media_type = media_type};
    void *live = api_acceptances.find(api, exchange_segment(exchange));
    if (!live) {
        api_acceptances.load(api->store, exchange_segment(exchange), submit, work);
        return;
    }
    json_t *acceptance = api_acceptances.document(live);
    submit(acceptance, NULL, work);
    json_decref(acceptance);
}

static void handle_report(struct exchange *exchange, void *api)
{
    serve(exchange, api, report_html, "text/html; charset=utf-8");
}

static void handle_junit(struct exchange *exchange, void *api)
{
    serve(exchange, api, report_junit, "application/xml");
}

const struct route api_acceptance_report_routes[] = {
    {"GET", "/v1/acceptances/*/report", ACCESS_READ, handle_report, NULL},
    {"GET", "/v1/acceptances/*/junit", ACCESS_READ, handle_junit, NULL},
    {0},
};
