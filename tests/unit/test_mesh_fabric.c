/* The mesh on modelled two-tier fabrics of 3 to 32 hosts. An argument gives the fleets of each
 * kind.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "mesh_model.h"

#define STEPS_PER_S 10
#define STANDING_S 30
#define CLEARING_S 200
#define MOST_BACKGROUND_LOSS 0.00005

#ifdef __SANITIZE_THREAD__ /* which has nothing to find in one thread, and makes it very slow */
static int fleets = 1;
#else
static int fleets = 2;
#endif

struct trial {
    struct mesh_model *model;
    int leaves;
    int leaf; /* these two are where the fault is */
    int spine;
    int port; /* the host whose port is at fault, or -1 */
};

/* What the whole fleet says. */
struct outlook {
    int faults;                      /* of the fabric, once the hosts' findings are merged */
    const struct mesh_finding *best; /* of the first */
    int others;                      /* suspects of ports, paths and rails */
    bool names_port;                 /* the trial's */
    bool drains;                     /* another port is critical */
};

static void look_at_port(const struct trial *trial, int own, struct outlook *outlook)
{
    const struct mesh_evidence *port = &trial->model->hosts[own].evidence;
    struct mesh_fault fault = mesh_port_verdict(port).fault;
    bool is_right = own == trial->port && fault.reason && fault.scope == SCOPE_PORT;
    outlook->names_port |= is_right;
    outlook->others += fault.reason && !is_right;
    outlook->drains |= fault.critical && fault.scope == SCOPE_PORT && !is_right;
    FOR_EACH_MESH_LINK (link, port)
        outlook->others += link->live && mesh_link_verdict(link).fault.reason;
}

static struct outlook look(const struct trial *trial)
{
    struct fault_sighting sightings[MODEL_MOST_HOSTS * MESH_FABRIC_FAULTS];
    struct outlook outlook = {0};
    size_t count = 0;
    for (int own = 0; own < trial->model->host_count; own++) {
        struct fabric_fault *faults = trial->model->hosts[own].evidence.fabric;
        look_at_port(trial, own, &outlook);
        for (int i = 0; faults && i < MESH_FABRIC_FAULTS; i++)
            if (faults[i].named)
                sightings[count++] = (struct fault_sighting){&faults[i].finding.marks,
                                                             faults[i].since_ns / NS_PER_MS,
                                                             INT64_MAX, .item = &faults[i].finding};
    }
    assert_true(fault_sightings_group(sightings, count));
    for (size_t i = 0; i < count; i++) {
        outlook.faults += i == 0 || sightings[i].fault != sightings[i - 1].fault;
        if (outlook.faults == 1 &&
            (!outlook.best || sightings[i].marks->rank > outlook.best->marks.rank))
            outlook.best = sightings[i].item;
    }
    return outlook;
}

static struct outlook run_a_second(struct trial *trial)
{
    for (int i = 0; i < STEPS_PER_S; i++)
        mesh_model_step(trial->model);
    return look(trial);
}

static struct trial begin(int seed, enum model_view view, int fewest_per_leaf)
{
    uint64_t random = (uint64_t)seed;
    int per_leaf = (int)number_max(1 << number_random(&random) % 4, fewest_per_leaf);
    int leaves = 3 + (int)(number_random(&random) %
                           (unsigned)(number_min(MODEL_MOST_HOSTS / per_leaf, 8) - 2));
    int spines = 2 << number_random(&random) % 3;
    struct trial trial = {mesh_model_new(leaves * per_leaf, number_random(&random)), leaves,
                          .port = -1};
    struct mesh_model *model = trial.model;
    mesh_model_add_switches(model, per_leaf, spines, view);
    model->rail_loss = seed % 2 ? MOST_BACKGROUND_LOSS * mesh_model_chance(model) : 0;
    trial.leaf = mesh_model_pick(model, leaves);
    trial.spine = mesh_model_pick(model, spines);
    for (int i = 10 * STEPS_PER_S + mesh_model_pick(model, 30 * STEPS_PER_S); i > 0; i--)
        mesh_model_step(model);
    return trial;
}

/* Each kind of fault sets its loss ratio, and tells a right finding. */

static void spoil_uplink(struct trial *trial, double ratio)
{
    trial->model->fabric.up[trial->leaf][trial->spine] = ratio;
}

static void spoil_downlink(struct trial *trial, double ratio)
{
    trial->model->fabric.down[trial->leaf][trial->spine] = ratio;
}

static void spoil_cable(struct trial *trial, double ratio)
{
    spoil_uplink(trial, ratio);
    spoil_downlink(trial, ratio);
}

static void spoil_spine(struct trial *trial, double ratio)
{
    for (int leaf = 0; leaf < trial->leaves; leaf++)
        trial->model->fabric.up[leaf][trial->spine] =
            trial->model->fabric.down[leaf][trial->spine] = ratio;
}

static void spoil_uplinks(struct trial *trial, double ratio)
{
    for (int spine = 0; spine < trial->model->fabric.spines; spine++)
        trial->model->fabric.up[trial->leaf][spine] =
            trial->model->fabric.down[trial->leaf][spine] = ratio;
}

static void spoil_leaf(struct trial *trial, double ratio)
{
    trial->model->fabric.leaf[trial->leaf] = ratio;
}

static void spoil_port(struct trial *trial, double ratio)
{
    trial->port = trial->leaf * trial->model->fabric.hosts_per_leaf;
    trial->model->hosts[trial->port].loss[trial->spine % 2] = ratio;
}

static bool is_spine(const struct trial *trial, const char *name)
{
    char address[INET6_ADDRSTRLEN];
    for (int leaf = 0; leaf < trial->leaves; leaf++) {
        mesh_model_address(leaf, trial->spine, true, address);
        if (strcmp(name, address) == 0)
            return true;
    }
    return false;
}

static bool has_leaf(const struct trial *trial, const struct mesh_finding *finding)
{
    char name[16];
    text_format(name, sizeof name, "leaf%d", trial->leaf);
    return strcmp(finding->names.switches[0], name) == 0;
}

static bool names_uplink(const struct trial *trial, const struct mesh_finding *finding)
{
    return finding->scope == SCOPE_UPLINK && has_leaf(trial, finding) &&
           finding->names.uplink_count == 1 && is_spine(trial, finding->names.switches[1]);
}

static bool names_spine(const struct trial *trial, const struct mesh_finding *finding)
{
    return finding->scope == SCOPE_SWITCH && is_spine(trial, finding->names.switches[0]);
}

static bool names_leafs_uplinks(const struct trial *trial, const struct mesh_finding *finding)
{
    return finding->scope == SCOPE_UPLINK && has_leaf(trial, finding) &&
           !finding->names.uplink_count;
}

static bool names_leaf(const struct trial *trial, const struct mesh_finding *finding)
{
    return finding->scope == SCOPE_SWITCH && has_leaf(trial, finding);
}

static const struct fault_kind {
    const char *name;
    void (*spoil)(struct trial *trial, double ratio);
    double ratio;
    bool (*is_right)(const struct trial *trial,
                     const struct mesh_finding *finding); /* NULL for a port */
    int deadline_s;
    enum model_view view;
    int fewest_per_leaf;
} kinds[] = {
    {"a dead cable", spoil_cable, 1, names_uplink, 30, VIEW_TRACES, 1},
    {"a dead uplink", spoil_uplink, 1, names_uplink, 30, VIEW_TRACES, 1},
    {"a dead downlink", spoil_downlink, 1, names_uplink, 30, VIEW_TRACES, 1},
    {"20% loss on an uplink", spoil_uplink, 0.2, names_uplink, 60, VIEW_TRACES, 1},
    {"5% loss on a downlink", spoil_downlink, 0.05, names_uplink, 120, VIEW_TRACES, 1},
    {"a dead spine", spoil_spine, 1, names_spine, 30, VIEW_TRACES, 1},
    {"a leaf that is cut off", spoil_uplinks, 1, names_leafs_uplinks, 30, VIEW_TRACES, 2},
    {"a dead leaf", spoil_leaf, 1, names_leaf, 30, VIEW_TRACES, 2},
    {"5% loss in a leaf", spoil_leaf, 0.05, names_leaf, 120, VIEW_TRACES, 2},
    {"a dead cable, without routes", spoil_cable, 1, names_leafs_uplinks, 30, VIEW_LEAVES, 1},
    {"10% loss on an uplink, without routes", spoil_uplink, 0.1, names_leafs_uplinks, 90,
     VIEW_LEAVES, 1},
    {"a blocked port", spoil_port, 1, NULL, 5, VIEW_TRACES, 1},
    {"10% loss on a port", spoil_port, 0.1, NULL, 15, VIEW_TRACES, 1},
    {"1% loss on a port", spoil_port, 0.01, NULL, 30, VIEW_TRACES, 1},
};

static bool is_named(const struct fault_kind *kind, const struct trial *trial,
                     struct outlook outlook)
{
    return !outlook.others &&
           (kind->is_right ? outlook.faults == 1 && kind->is_right(trial, outlook.best)
                           : outlook.names_port && !outlook.faults);
}

/* Seconds until it is the one suspect, or -1 if that is late, or does not last or clear. */
static int try_fault(const struct fault_kind *kind, int seed, bool *drains)
{
    struct trial trial = begin(seed, kind->view, kind->fewest_per_leaf);
    struct outlook outlook = {0};
    int named_s = 0;
    kind->spoil(&trial, kind->ratio);
    for (; named_s <= kind->deadline_s && !is_named(kind, &trial, outlook); named_s++)
        *drains |= (outlook = run_a_second(&trial)).drains;
    for (int second = 0; second < STANDING_S; second++)
        *drains |= (outlook = run_a_second(&trial)).drains;
    bool right = named_s <= kind->deadline_s && is_named(kind, &trial, outlook);
    if (!right)
        print_message("  %s, fleet %d of %d leaves of %d and %d spines, at %d and %d: after %d s, "
                      "%d others and %d: %s\n",
                      kind->name, seed, trial.leaves, trial.model->fabric.hosts_per_leaf,
                      trial.model->fabric.spines, trial.leaf, trial.spine, named_s, outlook.others,
                      outlook.faults, outlook.best ? outlook.best->subject : "");
    kind->spoil(&trial, 0);
    for (int second = 0, quiet_s = 0; second < CLEARING_S && quiet_s < STANDING_S; second++) {
        *drains |= (outlook = run_a_second(&trial)).drains;
        quiet_s = outlook.faults || outlook.others || outlook.names_port ? 0 : quiet_s + 1;
    }
    mesh_model_free(trial.model);
    return right && !outlook.faults && !outlook.others && !outlook.names_port ? named_s : -1;
}

static void each_fault_is_one_suspect_in_time_and_drains_no_other_node(void **state)
{
    (void)state;
    int right_in_all = 0;
    int drained_in_all = 0;
    for (const struct fault_kind *kind = kinds; kind < kinds + ARRAY_LENGTH(kinds); kind++) {
        int right = 0;
        int drained = 0;
        int sum_s = 0;
        int longest_s = 0;
        for (int seed = 0; seed < fleets; seed++) {
            bool drains = false;
            int took_s = try_fault(kind, seed, &drains);
            right += took_s >= 0;
            drained += drains;
            sum_s += took_s >= 0 ? took_s : 0;
            longest_s = (int)number_max(longest_s, took_s);
        }
        print_message(
            "%s: %d of %d, in %.0f s on average and %d s at most; %d drained a good node\n",
            kind->name, right, fleets, sum_s / fmax(right, 1), longest_s, drained);
        right_in_all += right;
        drained_in_all += drained;
    }
    print_message("faults named exactly: %d of %d\n", right_in_all,
                  fleets * (int)ARRAY_LENGTH(kinds));
    assert_int_equal(drained_in_all, 0);
    assert_true(100 * (right_in_all + 1) >= 95 * fleets * (int)ARRAY_LENGTH(kinds));
}

static void a_lossy_uplink_drains_no_node_where_no_switch_is_known(void **state)
{
    (void)state;
    for (int seed = 0; seed < fleets; seed++) {
        struct trial trial = begin(seed, VIEW_NONE, 4);
        struct outlook outlook = {0};
        spoil_cable(&trial, 0.02 * (1 + seed % 10));
        for (int second = 0; second < 150; second++)
            assert_false((outlook = run_a_second(&trial)).drains);
        assert_int_equal(outlook.faults, 0);
        mesh_model_free(trial.model);
    }
}

/* Between two leaves, only where traces stop tells the way up from the way down. */
static void an_uplink_keeps_its_name_while_its_flows_recover(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 12; seed++) {
        struct trial trial = {mesh_model_new(4, seed), 2, .leaf = 1, .spine = 1, .port = -1};
        mesh_model_add_switches(trial.model, 2, 2, VIEW_TRACES);
        for (int second = 0; second < 40; second++) {
            spoil_uplink(&trial, second >= 20);
            run_a_second(&trial);
        }
        assert_int_equal(look(&trial).faults, 1);
        spoil_uplink(&trial, 0);
        for (int second = 0; second < STANDING_S; second++) {
            struct outlook outlook = run_a_second(&trial);
            assert_true(!outlook.faults || names_uplink(&trial, outlook.best));
        }
        assert_int_equal(look(&trial).faults, 0);
        mesh_model_free(trial.model);
    }
}

static void a_lossy_rail_stays_a_rail(void **state)
{
    (void)state;
    for (int seed = 0; seed < fleets; seed++) {
        struct trial trial = begin(seed, VIEW_TRACES, 1);
        trial.model->rail_loss = 0.02;
        for (int second = 0; second < 60; second++)
            assert_int_equal(run_a_second(&trial).faults, 0);
        assert_int_equal(mesh_port_verdict(&trial.model->hosts->evidence).fault.scope, SCOPE_RAIL);
        mesh_model_free(trial.model);
    }
}

/* Daemons freeze and restart, and an uplink or a leaf now and then loses much for a second. */
static void healthy_fabrics_have_no_suspect(void **state)
{
    (void)state;
    for (int seed = 0; seed < fleets; seed++) {
        struct trial trial = begin(seed, seed % 3 ? VIEW_TRACES : VIEW_LEAVES, 1);
        struct mesh_model *model = trial.model;
        for (int second = 0; second < 600; second++) {
            int host = mesh_model_pick(model, model->host_count);
            int64_t span_ns = (1 + mesh_model_pick(model, 30)) * NS_PER_S;
            if (second % 20 == 0)
                mesh_model_restart(model, host, span_ns);
            else if (second % 20 == 10)
                model->hosts[host].frozen_until_ns = model->now_ns + span_ns;
            (seed % 2 ? spoil_cable
                      : spoil_leaf)(&trial, second % 250 == 99 ? mesh_model_chance(model) : 0);
            struct outlook outlook = run_a_second(&trial);
            assert_int_equal(outlook.faults + outlook.others, 0);
        }
        mesh_model_free(model);
    }
    print_message("healthy fabrics with a suspect: 0 of %d\n", fleets);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_fault_is_one_suspect_in_time_and_drains_no_other_node),
        cmocka_unit_test(a_lossy_uplink_drains_no_node_where_no_switch_is_known),
        cmocka_unit_test(an_uplink_keeps_its_name_while_its_flows_recover),
        cmocka_unit_test(a_lossy_rail_stays_a_rail),
        cmocka_unit_test(healthy_fabrics_have_no_suspect),
    };
    fleets = argc > 1 ? (int)strtol(argv[1], NULL, 10) : fleets;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
