/* The mesh's judge on modelled fleets of 3 to 32 hosts. An argument gives the fleets of each kind.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>

#include "mesh_model.h"

#define STEPS_PER_S 10
#define CLEARING_S 600
#define MOST_BACKGROUND_LOSS 0.00005

#ifdef __SANITIZE_THREAD__ /* which has nothing to find in one thread, and makes it very slow */
static int fleets = 1;
#else
static int fleets = 12;
#endif

/* What one host should say of its port, or of its link to `peer`. */
struct expectation {
    int host;
    int peer; /* -1 for the port */
    enum scope scope;
    unsigned reason;
    unsigned ways;
};

struct trial {
    struct mesh_model *model;
    struct expectation expected[MODEL_MOST_HOSTS];
    int expected_count;
    bool chaos;
    bool only_warnings; /* whatever is named, nothing may be a port or be critical */
    bool wrong;         /* something else has been named */
};

static int expect_port(struct trial *trial, int host, unsigned reason, unsigned ways)
{
    trial->expected[trial->expected_count++] =
        (struct expectation){host, -1, SCOPE_PORT, reason, ways};
    return host;
}

static int match(struct trial *trial, int host, int peer, struct mesh_verdict verdict)
{
    if (!verdict.fault.reason)
        return 0;
    if (trial->only_warnings) {
        trial->wrong |= verdict.fault.critical || verdict.fault.scope == SCOPE_PORT;
        return 1;
    }
    for (int i = 0; i < trial->expected_count; i++) {
        const struct expectation *expected = &trial->expected[i];
        if (expected->host == host && expected->peer == peer &&
            expected->scope == verdict.fault.scope && expected->reason == verdict.fault.reason &&
            !(verdict.ways & ~expected->ways))
            return verdict.ways == expected->ways;
    }
    if (!trial->wrong)
        print_message("  host %d of %d, peer %d: %s, %s, %s\n", host, trial->model->host_count,
                      peer, suspect_scope_name(verdict.fault.scope),
                      link_reason_name(verdict.fault.reason), suspect_direction_name(verdict.ways));
    trial->wrong = true;
    return 0;
}

/* The faulty ones stay up, so that their deadlines hold. */
static void disturb(struct trial *trial)
{
    struct mesh_model *model = trial->model;
    int host = mesh_model_pick(model, model->host_count);
    int64_t span_ns = (5 + mesh_model_pick(model, 300)) * NS_PER_S / STEPS_PER_S;
    for (int i = 0; i < trial->expected_count; i++)
        if (trial->expected[i].host == host)
            return;
    if (mesh_model_chance(model) < 0.5)
        mesh_model_restart(model, host, span_ns);
    else
        model->hosts[host].frozen_until_ns = model->now_ns + span_ns;
}

/* Returns how many of the expected suspects stand. Paths are looked at on whole seconds. */
static int step(struct trial *trial)
{
    struct mesh_model *model = trial->model;
    int named = 0;
    if (trial->chaos && mesh_model_chance(model) < 0.01)
        disturb(trial);
    mesh_model_step(model);
    for (int own = 0; own < model->host_count; own++) {
        struct model_host *host = &model->hosts[own];
        named += match(trial, own, -1, mesh_port_verdict(&host->evidence));
        for (int peer = 0; model->now_ns % NS_PER_S == 0 && peer < model->host_count; peer++)
            if (host->links[peer])
                named += match(trial, own, peer, mesh_link_verdict(&host->links[peer]->judged));
    }
    return named;
}

static int run(struct trial *trial, int seconds)
{
    int named = 0;
    for (int i = 0; i < seconds * STEPS_PER_S; i++)
        named = step(trial);
    return named;
}

static struct trial begin(int seed, int fewest_hosts)
{
    uint64_t random = (uint64_t)seed;
    int hosts =
        fewest_hosts + (int)(number_random(&random) % (MODEL_MOST_HOSTS + 1 - fewest_hosts));
    struct trial trial = {.model = mesh_model_new(hosts, number_random(&random))};
    trial.model->rail_loss = seed % 2 ? MOST_BACKGROUND_LOSS * mesh_model_chance(trial.model) : 0;
    trial.chaos = hosts >= 16 && seed % 3 == 0;
    run(&trial, 10 + mesh_model_pick(trial.model, 60));
    for (int i = mesh_model_pick(trial.model, STEPS_PER_S); i > 0; i--)
        step(&trial);
    return trial;
}

static int pick_running(struct trial *trial)
{
    struct mesh_model *model = trial->model;
    for (;;) {
        int host = mesh_model_pick(model, model->host_count);
        int links = 0;
        for (int peer = 0; peer < model->host_count; peer++)
            links += model->hosts[host].links[peer] != NULL;
        if (links >= 2 && model->hosts[host].frozen_until_ns < model->now_ns - 5 * NS_PER_S &&
            !(trial->expected_count && trial->expected->host == host))
            return host;
    }
}

static void repair(struct mesh_model *model)
{
    model->rail_loss = 0;
    for (int i = 0; i < model->host_count; i++) {
        struct model_host *host = &model->hosts[i];
        host->loss[0] = host->loss[1] = host->burst_loss = host->damage_per_s = 0;
        host->drops_full[0] = host->drops_full[1] = false;
        for (int peer = 0; peer < model->host_count; peer++)
            model->path_loss[i][peer] = 0;
    }
}

/* Each kind of fault starts one, and says what must be named. */

static int pick_way(struct trial *trial)
{
    return mesh_model_pick(trial->model, 2);
}

static void lose(struct trial *trial, double ratio, unsigned reason, unsigned ways)
{
    struct model_host *host =
        &trial->model->hosts[expect_port(trial, pick_running(trial), reason, ways)];
    for (enum way way = 0; way < 2; way++)
        host->loss[way] = ways & 1U << way ? ratio : 0;
}

static void blocked_port(struct trial *trial)
{
    lose(trial, 1, FAULT_RDMA_PATH_BLOCKED, 1 + (unsigned)mesh_model_pick(trial->model, 3));
}

static void port_drops_full_packets(struct trial *trial)
{
    int way = pick_way(trial);
    trial->model->hosts[expect_port(trial, pick_running(trial), FAULT_PATH_MTU, 1U << way)]
        .drops_full[way] = true;
}

static void heavy_loss(struct trial *trial)
{
    lose(trial, 0.05 + 0.25 * mesh_model_chance(trial->model), REASON_LOSS, 1U << pick_way(trial));
}

static void one_percent(struct trial *trial)
{
    lose(trial, 0.01, REASON_LOSS, 1U << pick_way(trial));
}

static void tenth_of_a_percent(struct trial *trial)
{
    lose(trial, 0.001, REASON_LOSS, 1U << pick_way(trial));
}

static void two_lossy_ports(struct trial *trial)
{
    one_percent(trial);
    one_percent(trial);
}

static void spoil_path(struct trial *trial, double ratio, unsigned reason)
{
    struct mesh_model *model = trial->model;
    trial->chaos = false;
    /* Just after a rotation, so that the pair keeps its link for long enough. */
    run(trial, 40);
    while (model->now_ns / NS_PER_S % 120 != 5)
        step(trial);
    int from = pick_running(trial);
    int to = from;
    while (!model->hosts[from].links[to])
        to = mesh_model_pick(model, model->host_count);
    model->path_loss[from][to] = ratio;
    trial->expected[trial->expected_count++] =
        (struct expectation){from < to ? from : to, from < to ? to : from, SCOPE_PATH, reason,
                             from < to ? WAYS_SEND : WAYS_RECEIVE};
}

static void blocked_path(struct trial *trial)
{
    spoil_path(trial, 1, FAULT_RDMA_PATH_BLOCKED);
}

static void lossy_path(struct trial *trial)
{
    spoil_path(trial, 0.1, REASON_LOSS);
}

static void spoil_rail(struct trial *trial, double ratio, unsigned reason)
{
    trial->chaos = false;
    run(trial, 40);
    trial->model->rail_loss = ratio;
    for (int host = 0; host < trial->model->host_count; host++)
        trial->expected[trial->expected_count++] =
            (struct expectation){host, -1, SCOPE_RAIL, reason, WAYS_BOTH};
}

static void dead_rail(struct trial *trial)
{
    spoil_rail(trial, 1, FAULT_RDMA_PATH_BLOCKED);
}

static void lossy_rail(struct trial *trial)
{
    spoil_rail(trial, 0.02, REASON_LOSS);
}

static void damaged_cable(struct trial *trial)
{
    int host = expect_port(trial, pick_running(trial), REASON_DAMAGE_COUNTERS, WAYS_RECEIVE);
    trial->model->hosts[host].damage_per_s = 0.5 + 50 * mesh_model_chance(trial->model);
}

static const struct fault_kind {
    const char *name;
    void (*start)(struct trial *trial);
    int deadline_s;
    int fewest_hosts;
} kinds[] = {
    {"a blocked port", blocked_port, 5, 3},
    {"a port that drops full-sized packets", port_drops_full_packets, 5, 3},
    {"5% to 30% loss", heavy_loss, 15, 3},
    {"1% loss", one_percent, 30, 3},
    {"0.1% loss", tenth_of_a_percent, 600, 3},
    {"1% loss on two ports", two_lossy_ports, 40, 5},
    {"a blocked path", blocked_path, 15, 3},
    {"10% loss on a path", lossy_path, 45, 3},
    {"a dead rail", dead_rail, 15, 3},
    {"2% loss on a rail", lossy_rail, 60, 3},
    {"damage", damaged_cable, 60, 3},
};

/* Seconds until all is named, or -1 if it is late, wrong, or does not last or clear. */
static double try_fault(const struct fault_kind *kind, int seed)
{
    struct trial trial = begin(seed, kind->fewest_hosts);
    int steps = 0;
    kind->start(&trial);
    while (steps <= kind->deadline_s * STEPS_PER_S && step(&trial) < trial.expected_count)
        steps++;
    while (trial.model->now_ns % NS_PER_S != 0)
        step(&trial);
    bool right = steps <= kind->deadline_s * STEPS_PER_S && run(&trial, 60) == trial.expected_count;
    repair(trial.model);
    int seconds = 0;
    while (seconds < CLEARING_S && run(&trial, 1) > 0)
        seconds++;
    right &= run(&trial, 45) == 0 && !trial.wrong;
    if (!right)
        print_message("  %s, fleet %d of %d hosts: named after %d steps, cleared after %d s\n",
                      kind->name, seed, trial.model->host_count, steps, seconds);
    mesh_model_free(trial.model);
    return right ? (double)steps / STEPS_PER_S : -1;
}

static void faults_are_named_exactly_and_in_time_and_then_clear(void **state)
{
    (void)state;
    int right_in_all = 0;
    for (const struct fault_kind *kind = kinds; kind < kinds + ARRAY_LENGTH(kinds); kind++) {
        int right = 0;
        double sum_s = 0;
        double longest_s = 0;
        for (int seed = 0; seed < fleets; seed++) {
            double took_s = try_fault(kind, seed);
            right += took_s >= 0;
            sum_s += fmax(took_s, 0);
            longest_s = fmax(longest_s, took_s);
        }
        print_message("%s: %d of %d, in %.1f s on average and %.1f s at most\n", kind->name, right,
                      fleets, sum_s / fmax(right, 1), longest_s);
        right_in_all += right;
        assert_true(fleets - right <= 1 + fleets / 50);
    }
    print_message("faults named exactly: %d of %d\n", right_in_all,
                  fleets * (int)ARRAY_LENGTH(kinds));
    assert_true(100 * right_in_all >= 99 * fleets * (int)ARRAY_LENGTH(kinds));
}

static void healthy_fleets_have_no_suspect(void **state)
{
    (void)state;
    for (int seed = 0; seed < fleets; seed++) {
        struct trial trial = begin(seed, 2);
        struct mesh_model *model = trial.model;
        trial.chaos = true;
        for (int mishap = 0; mishap < 2; mishap++) {
            run(&trial, 600);
            double *loss = seed % 2 ? &model->rail_loss : &model->hosts[0].loss[mishap];
            double usual = *loss;
            *loss = mesh_model_chance(model);
            run(&trial, 1);
            *loss = usual;
        }
        run(&trial, 60);
        assert_false(trial.wrong);
        mesh_model_free(model);
    }
    print_message("healthy fleets with a suspect: 0 of %d\n", fleets);
}

static void loss_that_comes_and_goes_is_named_each_time_and_then_stays(void **state)
{
    (void)state;
    int right = 0;
    for (int seed = 0; seed < fleets; seed++) {
        struct trial trial = begin(seed, 3);
        one_percent(&trial);
        double *loss = &trial.model->hosts[trial.expected->host].loss[trial.expected->ways / 2];
        bool named = true;
        for (int period = 0; period < 3; period++) {
            *loss = 0.01;
            named &= run(&trial, 30) == 1;
            run(&trial, 10);
            *loss = 0;
            named &= run(&trial, 80) == 1 || period == 0;
        }
        right += named && !trial.wrong;
        mesh_model_free(trial.model);
    }
    print_message("1%% loss for 40 s in every 120: %d of %d\n", right, fleets);
    assert_true(fleets - right <= 1 + fleets / 100);
}

static void a_dead_uplink_drains_no_node(void **state)
{
    (void)state;
    for (int seed = 0; seed < fleets; seed++) {
        struct trial trial = begin(seed, 12);
        trial.only_warnings = true;
        for (int host = 0; host < 4; host++)
            trial.model->hosts[host].burst_loss = 0.125;
        assert_true(run(&trial, 120) > 0);
        assert_false(trial.wrong);
        mesh_model_free(trial.model);
    }
}

static bool turns_critical(double ratio, bool congested, bool minor, int seconds)
{
    struct trial trial = begin(2, 3);
    lose(&trial, ratio, REASON_LOSS, WAYS_SEND);
    struct model_host *host = &trial.model->hosts[trial.expected->host];
    host->congested = congested;
    host->evidence.minor = minor;
    assert_int_equal(run(&trial, seconds), 1);
    bool critical = mesh_port_verdict(&host->evidence).fault.critical;
    mesh_model_free(trial.model);
    return critical;
}

static void only_grave_loss_on_an_uncongested_rail_is_critical(void **state)
{
    (void)state;
    assert_true(turns_critical(0.01, false, false, 90));
    assert_false(turns_critical(0.003, false, false, 3600));
    assert_false(turns_critical(0.05, true, false, 90));
    assert_false(turns_critical(0.05, false, true, 90));
}

static void two_hosts_alone_leave_it_undecided(void **state)
{
    (void)state;
    struct trial trial = {mesh_model_new(2, 1),
                          {{0, 1, SCOPE_UNDECIDED, REASON_LOSS, WAYS_RECEIVE}},
                          .expected_count = 1};
    trial.model->hosts[1].loss[WAY_SEND] = 0.05;
    assert_int_equal(run(&trial, 40), 1);
    assert_false(trial.wrong);
    mesh_model_free(trial.model);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_are_named_exactly_and_in_time_and_then_clear),
        cmocka_unit_test(healthy_fleets_have_no_suspect),
        cmocka_unit_test(loss_that_comes_and_goes_is_named_each_time_and_then_stays),
        cmocka_unit_test(a_dead_uplink_drains_no_node),
        cmocka_unit_test(only_grave_loss_on_an_uncongested_rail_is_critical),
        cmocka_unit_test(two_hosts_alone_leave_it_undecided),
    };
    fleets = argc > 1 ? (int)strtol(argv[1], NULL, 10) : fleets;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
