#include "service/service.h"

#include <event2/event.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "accept/acceptances.h"
#include "api/api.h"
#include "base/log.h"
#include "base/offload.h"
#include "base/text.h"
#include "fleet/membership.h"
#include "http/listener.h"
#include "http/server.h"
#include "peer/peers.h"
#include "ping/peer_ping.h"
#include "service/notify.h"
#include "service/settings.h"
#include "service/temporary.h"
#include "service/watch.h"
#include "store/store.h"
#include "sweep/sweeps.h"
#include "test/tests.h"

enum {
    END_TESTS_S = 12,
    SEND_REPLIES_S = 2,
    FREE_S = 10,
};

static const int signal_numbers[] = {SIGTERM, SIGINT, SIGHUP};

enum phase {
    PHASE_SERVING,
    PHASE_ENDING_TESTS,
    PHASE_SENDING_REPLIES,
};

struct reload {
    struct job job;
    bool running;
    bool again;
    bool unasked; /* a changed file began it, not a signal */
    const struct config *config;
    char error[CONFIG_ERROR_BYTES];
    char logged[CONFIG_ERROR_BYTES]; /* the error of the last, if it failed */
};

struct service {
    struct api api;
    const struct config *config;
    const struct config_flags *flags; /* one of these two is NULL */
    const struct temporary *temporary;
    struct mailbox *mailbox;
    struct server *server;
    struct event *signals[ARRAY_LENGTH(signal_numbers)];
    struct event *watchdog;
    struct event *deadline; /* of the phase */
    enum phase phase;
    int parts_ending;
    struct reload reload;
    struct watch watch;
};

static void on_members_changed(const struct members *members, void *arg)
{
    struct api *api = &((struct service *)arg)->api;
    peers_set_members(api->peers, members);
    mesh_set_members(api->fleet.mesh, members);
}

/* Reloading. */

static bool apply_config(struct service *service, const struct config *config, char *error)
{
    if (!settings_can_reload(service->config, config, error) ||
        !server_set_config(service->server, config, error))
        return false;
    log_set_level(config->log_level);
    membership_set_config(service->api.membership, config);
    store_set_config(service->api.store, config);
    peers_set_config(service->api.peers, config);
    tests_set_config(service->api.tests, config);
    pinger_set_config(service->api.pinger, config);
    peer_pings_forget(service->api.runs.pings);
    on_members_changed(membership_current(service->api.membership), service);
    mesh_set_config(service->api.fleet.mesh, config);
    sweeps_set_config(service->api.sweeps, config);
    watch_set_config(&service->watch, config);
    config_unref(service->config);
    service->api.runs.config = service->config = config_ref(config);
    settings_warn(config);
    return true;
}

static void read_config(struct job *job)
{
    struct service *service = CONTAINER_OF(job, struct service, reload.job);
    service->reload.config = settings_load(service->flags, service->reload.error);
}

static void begin_reload(struct service *service);

/* Writing a file in place begins by emptying it, and an empty config is a valid one. */
static bool looks_whole(const struct service *service, struct reload *reload)
{
    return !reload->unasked || reload->config->keys.count || !service->config->keys.count ||
           config_refuse(reload->config, 0, reload->error, "%s sets nothing, as if half written",
                         reload->config->path);
}

static void finish_reload(struct job *job)
{
    struct service *service = CONTAINER_OF(job, struct service, reload.job);
    struct reload *reload = &service->reload;
    if (service->phase == PHASE_SERVING) {
        bool applied = reload->config && looks_whole(service, reload) &&
                       apply_config(service, reload->config, reload->error);
        service->api.reload_failed = !applied;
        if (applied)
            log_info("reloaded the config and the tokens");
        else if (!reload->unasked || strcmp(reload->error, reload->logged) != 0)
            log_error("not reloaded, so the old config stays in force: %s", reload->error);
        text_copy(reload->logged, sizeof reload->logged, applied ? "" : reload->error);
        notify_ready();
    }
    config_unref(reload->config);
    reload->running = false;
    if (reload->again)
        begin_reload(service);
}

static void begin_reload(struct service *service)
{
    struct reload *reload = &service->reload;
    reload->again = reload->running;
    if (reload->running || service->phase != PHASE_SERVING)
        return;
    reload->running = true;
    reload->unasked = false;
    notify_reloading();
    offload_submit(service->api.offload, &reload->job, read_config, finish_reload);
}

static void on_files_changed(void *arg)
{
    struct service *service = arg;
    if (service->reload.running)
        return;
    begin_reload(service);
    service->reload.unasked = true;
}

/* Stopping. Peers and callers are served until the tests have ended. */

static void enter_phase(struct service *service, enum phase phase, int limit_s)
{
    service->phase = phase;
    event_add(service->deadline, &(struct timeval){.tv_sec = limit_s});
}

static void leave_loop(void *arg)
{
    struct service *service = arg;
    event_base_loopbreak(service->api.base);
}

static void send_last_replies(void *arg)
{
    struct service *service = arg;
    enter_phase(service, PHASE_SENDING_REPLIES, SEND_REPLIES_S);
    server_drain(service->server, leave_loop, service);
}

static void on_part_ended(void *arg)
{
    struct service *service = arg;
    if (--service->parts_ending == 0)
        send_last_replies(service);
}

static void begin_stop(struct service *service)
{
    log_info("stopping");
    notify_stopping();
    enter_phase(service, PHASE_ENDING_TESTS, END_TESTS_S);
    service->parts_ending = 3;
    acceptances_shutdown(service->api.acceptances, on_part_ended, service);
    sweeps_shutdown(service->api.sweeps, on_part_ended, service);
    tests_shutdown(service->api.tests, on_part_ended, service);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct service *service = arg;
    if (service->phase == PHASE_ENDING_TESTS)
        send_last_replies(service);
    else
        leave_loop(service);
}

static void on_signal(evutil_socket_t number, short what, void *arg)
{
    (void)what;
    struct service *service = arg;
    if (number == SIGHUP && !service->temporary)
        begin_reload(service);
    else if (service->phase == PHASE_SERVING)
        begin_stop(service);
}

/* Starting and freeing. */

static bool start_loop(struct service *service)
{
    struct event_base *base = service->api.base = event_base_new();
    if (!base || !(service->mailbox = mailbox_new(base)) ||
        !(service->api.offload = offload_new(service->mailbox, "api")) ||
        !(service->api.discovery = offload_new(service->mailbox, "discovery")) ||
        !(service->deadline = evtimer_new(base, on_deadline, service)))
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(signal_numbers); i++) {
        service->signals[i] = evsignal_new(base, signal_numbers[i], on_signal, service);
        if (!service->signals[i] || event_add(service->signals[i], NULL) != 0)
            return false;
    }
    watch_init(&service->watch, base, service->api.offload, on_files_changed, service);
    watch_set_config(&service->watch, service->config);
    service->watchdog = notify_start_watchdog(base);
    return true;
}

static bool start_sweeps(struct api *api, const struct config *config)
{
    const struct sweep_services services = {api->base,  api->offload, api->peers, api->store,
                                            api->tests, api->pinger,  api->known, api->membership};
    return (api->sweeps = sweeps_new(&services, config)) &&
           (api->acceptances = acceptances_new(&services, api->sweeps));
}

/* Leaves `error` as it is when memory ran out. */
static bool start_parts(struct service *service, int port, char *error)
{
    struct api *api = &service->api;
    const struct config *config = service->config;
    char why[CONFIG_ERROR_BYTES];
    api->port = port;
    api->store = store_open(api->base, config->state_dir, config, why, sizeof why);
    if (!api->store)
        return config_refuse(config, 0, error, "%s", why);
    if (!config->state_dir)
        log_warning("no --state-dir, so the history is in memory and ends with this process");
    if (!(api->membership = membership_new(api->base, config, on_members_changed, service)))
        return false;
    if (service->temporary)
        membership_set_members(api->membership, service->temporary->members);
    api->known = known_ports_open(config, api->offload);
    if (!api->known || !(api->peers = peers_new(api->base, config, port)) ||
        !(api->tests = tests_new(api->base, config, api->peers, api->store, api->known)) ||
        !(api->pinger = pinger_new(api->base, config, tests_port_usages(api->tests), api->known)))
        return false;
    peers_set_members(api->peers, membership_current(api->membership));
    api->runs = (struct run_test_services){
        .base = api->base, .peers = api->peers, .tests = api->tests, .config = config};
    struct mesh_services mesh = {api->base,   api->offload, api->peers, api->store,
                                 api->pinger, api->known,   port};
    api->fleet = (struct fleet_services){api->peers, api->store, mesh_new(&mesh, config), api->base,
                                         api->membership};
    return api->fleet.mesh &&
           (api->runs.pings = peer_pings_new(api->base, api->offload, api->peers, api->pinger)) &&
           start_sweeps(api, config);
}

static bool start(struct service *service, char *error)
{
    struct api *api = &service->api;
    struct listener listener;
    text_copy(error, CONFIG_ERROR_BYTES, "cannot start: out of memory, threads or descriptors");
    /* First, so that a signal still ends the process while a name in `listen` is looked up. */
    if (service->temporary)
        listener = service->temporary->listener;
    else if (!listener_open(&listener, service->config, error))
        return false;
    if (!start_loop(service) || !start_parts(service, listener.port, error)) {
        close(listener.fd);
        return false;
    }
    service->server = server_new(api->base, service->config, listener.fd, api->peers, error);
    if (!service->server || !api_add_routes(api, service->server))
        return false;
    log_info("listening on %s%s", listener.text,
             config_has_tls(service->config) ? " with TLS" : "");
    if (service->temporary)
        temporary_announce(service->temporary);
    else
        notify_ready();
    return true;
}

static void free_event(struct event *event)
{
    if (event)
        event_free(event);
}

static void free_parts(struct service *service)
{
    struct api *api = &service->api;
    watch_set_config(&service->watch, NULL);
    server_free(service->server);
    offload_free(api->discovery);
    offload_free(api->offload);
    mailbox_free(service->mailbox);
    mesh_free(api->fleet.mesh);
    pinger_free(api->pinger);
    peer_pings_free(api->runs.pings);
    acceptances_free(api->acceptances);
    sweeps_free(api->sweeps);
    if (api->tests)
        tests_free(api->tests);
    free(api->scoreboard);
    known_ports_free(api->known);
    store_close(api->store); /* whose last reads may answer peers */
    peers_free(api->peers);
    membership_free(api->membership);
    for (size_t i = 0; i < ARRAY_LENGTH(signal_numbers); i++)
        free_event(service->signals[i]);
    free_event(service->watchdog);
    free_event(service->deadline);
    if (api->base)
        event_base_free(api->base);
    config_unref(service->config);
}

static int run(struct service *service)
{
    char error[CONFIG_ERROR_BYTES];
    bool started = start(service, error);
    if (started)
        event_base_dispatch(service->api.base);
    else
        log_error("%s", error);

    if (started && service->parts_ending > 0) {
        /* Their threads are stuck in a driver, and still use what would be freed. */
        log_error("some tests did not end within %d s; leaving them to the kernel", END_TESTS_S);
        _exit(EXIT_FAILURE);
    }
    /* Freeing joins threads, which a dead disk or device could hold for ever. */
    alarm(FREE_S);
    free_parts(service);
    alarm(0);
    return started ? EXIT_SUCCESS : EXIT_FAILURE;
}

int service_run(const struct config *config, const struct config_flags *flags)
{
    return run(&(struct service){.config = config_ref(config), .flags = flags});
}

int service_run_temporary(const struct config *config, const struct temporary *temporary)
{
    return run(&(struct service){.config = config_ref(config), .temporary = temporary});
}
