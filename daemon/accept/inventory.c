/* Holds the cards against the limits and against each other. A sweep does that for the ports'
 * states, rates and MTUs. A card is compared only with those of its model on its rail. */
#include <stdlib.h>
#include <string.h>

#include "accept/internal.h"

#define KEY_BYTES 128

/* Something that the cards of one model should have in common. */
struct trait {
    const char *reason;
    /* Writes it in words, or nothing when it is unknown. Returns a higher number for a better one,
     * or 0 where there is no better. */
    double (*read)(const struct port_details *details, char words[KEY_BYTES]);
    /* Whether the request gives a limit, in place of the comparison. If the card misses that,
     * `wanted` says what it asks. */
    bool (*check_limit)(const struct accept_limits *limits, const struct port_details *details,
                        char wanted[KEY_BYTES]);
};

static double read_firmware(const struct port_details *details, char words[KEY_BYTES])
{
    if (details->firmware[0])
        text_format(words, KEY_BYTES, "firmware %s", details->firmware);
    return 0;
}

static bool check_firmware(const struct accept_limits *limits, const struct port_details *details,
                           char wanted[KEY_BYTES])
{
    char list[sizeof limits->firmware];
    size_t length = strlen(details->firmware);
    text_copy(list, sizeof list, limits->firmware);
    for (char *rest = list, *version; (version = strtok_r(rest, ",", &rest));) {
        version += strspn(version, " ");
        if (length > 0 && strncmp(version, details->firmware, length) == 0 &&
            !version[length + strspn(version + length, " ")])
            return true;
    }
    text_copy(wanted, KEY_BYTES, limits->firmware);
    return limits->firmware[0];
}

static struct pci_hop narrowest_link(const struct port_details *details)
{
    return details->narrowest.width > 0
               ? details->narrowest
               : (struct pci_hop){.gt_per_s = details->pcie.gt_per_s, .width = details->pcie.width};
}

static double read_pcie(const struct port_details *details, char words[KEY_BYTES])
{
    struct pci_hop hop = narrowest_link(details);
    if (hop.width > 0)
        text_format(words, KEY_BYTES, "a PCIe link of x%d at %g GT/s", hop.width, hop.gt_per_s);
    return hop.width * fmax(hop.gt_per_s, 1);
}

/* A limit on the lanes says nothing of their speed, so a card that meets it is still compared. */
static bool check_pcie(const struct accept_limits *limits, const struct port_details *details,
                       char wanted[KEY_BYTES])
{
    if (narrowest_link(details).width < limits->pcie_width)
        text_format(wanted, KEY_BYTES, "x%d", (int)limits->pcie_width);
    return wanted[0];
}

static const struct trait traits[] = {
    {"narrow_pcie", read_pcie, check_pcie},
    {"odd_firmware", read_firmware, check_firmware},
};

/* The cards of one model, by what they have. */
struct vote {
    char words[KEY_BYTES];
    double worth;
    uint32_t on_rail;
    uint32_t in_fleet;
};

#define MOST_VOTES 16

struct poll {
    struct vote votes[MOST_VOTES];
    size_t count;
    uint32_t ports[PORT_MATRIX_MAX_RAILS]; /* the first of those on the rail */
    uint32_t voters;
};

static bool is_same_model(const struct port_details *one, const struct port_details *other)
{
    return one->vendor_id == other->vendor_id && one->part_id == other->part_id;
}

static bool is_judged(const struct acceptance *acceptance, uint32_t port)
{
    return acceptance->ports[port].details && acceptance->matrix.slots[port].state != SLOT_EMPTY;
}

/* The commonest on the rail wins. A tie goes to the better, or else to the commonest on all rails.
 */
static int compare_votes(const void *left, const void *right)
{
    const struct vote *a = left;
    const struct vote *b = right;
    if (a->on_rail != b->on_rail)
        return a->on_rail > b->on_rail ? -1 : 1;
    if (a->worth != b->worth)
        return a->worth > b->worth ? -1 : 1;
    return (a->in_fleet < b->in_fleet) - (a->in_fleet > b->in_fleet);
}

static void take_poll(const struct acceptance *acceptance, const struct trait *trait,
                      uint32_t model, struct poll *poll)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    *poll = (struct poll){0};
    for (uint32_t port = 0; port < port_matrix_size(matrix); port++) {
        const struct port_details *details = acceptance->ports[port].details;
        struct vote vote = {0};
        size_t i = 0;
        if (!is_judged(acceptance, port) ||
            !is_same_model(details, acceptance->ports[model].details))
            continue;
        vote.worth = trait->read(details, vote.words);
        while (i < poll->count && strcmp(poll->votes[i].words, vote.words) != 0)
            i++;
        if (!vote.words[0] || i == MOST_VOTES)
            continue;
        if (i == poll->count)
            poll->votes[poll->count++] = vote;
        poll->votes[i].in_fleet++;
        if (port_matrix_rail_of(matrix, port) != port_matrix_rail_of(matrix, model))
            continue;
        poll->votes[i].on_rail++;
        if (poll->voters++ < ARRAY_LENGTH(poll->ports))
            poll->ports[poll->voters - 1] = port;
    }
    qsort(poll->votes, poll->count, sizeof *poll->votes, compare_votes);
}

static bool is_tied(const struct poll *poll)
{
    return poll->count > 1 && poll->votes[0].worth == 0 &&
           compare_votes(&poll->votes[0], &poll->votes[1]) == 0;
}

static void name_tie(struct acceptance *acceptance, const struct poll *poll)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    char detail[ACCEPT_SENTENCE_BYTES];
    text_format(detail, sizeof detail,
                "The cards of one model on rail %s differ, with no majority:",
                matrix->rails[port_matrix_rail_of(matrix, poll->ports[0])].name);
    for (size_t i = 0; i < poll->count && poll->votes[i].on_rail > 0; i++)
        text_append(detail, sizeof detail, "%s %u with %s", i ? "," : "", poll->votes[i].on_rail,
                    poll->votes[i].words);
    text_append(detail, sizeof detail, ". Give the right version as limits.firmware.");
    judgement_add_suspect(
        acceptance,
        judgement_make_suspect(acceptance, SCOPE_UNDECIDED, poll->ports,
                               (size_t)number_min(poll->voters, ARRAY_LENGTH(poll->ports)),
                               "mixed_firmware", detail));
}

/* What is wrong with a port, as the rest of a sentence about it; else empty. */
typedef char complaint[2 * KEY_BYTES + 96];

static void judge_model(struct acceptance *acceptance, const struct trait *trait, uint32_t first,
                        bool *done, complaint *complaints)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    struct poll poll;
    bool compared = false;
    take_poll(acceptance, trait, first, &poll);
    const struct vote *usual = &poll.votes[0];
    for (uint32_t port = first; port < port_matrix_size(matrix); port += matrix->rail_count) {
        const struct port_details *details = acceptance->ports[port].details;
        char words[KEY_BYTES] = "";
        char wanted[KEY_BYTES] = "";
        if (!is_judged(acceptance, port) ||
            !is_same_model(details, acceptance->ports[first].details))
            continue;
        done[port] = true;
        double worth = trait->read(details, words);
        bool limited = trait->check_limit(&acceptance->request.fields.limits, details, wanted);
        compared |= !limited;
        if (wanted[0])
            text_format(complaints[port], sizeof *complaints, " has %s, and the limit asks for %s.",
                        *words ? words : "nothing to show", wanted);
        else if (!limited && *words && !is_tied(&poll) && strcmp(words, usual->words) != 0 &&
                 (worth == 0 || worth < usual->worth))
            text_format(complaints[port], sizeof *complaints,
                        " has %s, where %u of the %u cards of its model on its rail have %s.",
                        words, usual->on_rail, poll.voters, usual->words);
    }
    if (compared && is_tied(&poll))
        name_tie(acceptance, &poll);
}

/* A host whose cards all have the same complaint is one suspect. */
static void name_complaints(struct acceptance *acceptance, uint32_t host, const char *reason,
                            complaint *complaints)
{
    uint32_t ports[PORT_MATRIX_MAX_RAILS];
    size_t count = 0;
    bool whole = true;
    for (uint32_t rail = 0; rail < acceptance->matrix.rail_count; rail++) {
        uint32_t port = port_matrix_port(&acceptance->matrix, host, rail);
        if (complaints[port][0])
            ports[count++] = port;
        whole &= !is_judged(acceptance, port) ||
                 (complaints[port][0] && strcmp(complaints[port], complaints[ports[0]]) == 0);
    }
    whole &= count > 1;
    for (size_t i = 0; i < (whole ? 1 : count); i++) {
        char detail[ACCEPT_SENTENCE_BYTES] = "";
        if (whole)
            text_format(detail, sizeof detail, "Every port of %s",
                        acceptance->request.hosts.names[host]);
        else
            ports_name(detail, acceptance, ports[i]);
        text_append(detail, sizeof detail, "%s", complaints[ports[i]]);
        judgement_add_suspect(acceptance,
                              judgement_make_suspect(acceptance, whole ? SCOPE_HOST : SCOPE_PORT,
                                                     &ports[i], whole ? count : 1, reason, detail));
    }
}

static void judge_trait(struct acceptance *acceptance, const struct trait *trait)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    complaint *complaints = calloc(port_matrix_size(matrix) + 1, sizeof *complaints);
    bool *done = calloc(port_matrix_size(matrix) + 1, sizeof *done);
    if (complaints && done) {
        for (uint32_t port = 0; port < port_matrix_size(matrix); port++)
            if (!done[port] && is_judged(acceptance, port))
                judge_model(acceptance, trait, port, done, complaints);
        for (uint32_t host = 0; host < matrix->host_count; host++)
            name_complaints(acceptance, host, trait->reason, complaints);
    } else {
        judgement_lower_verdict(acceptance, VERDICT_INCONCLUSIVE, "The daemon was out of memory.");
    }
    free(complaints);
    free(done);
}

static bool counts_flaps(const struct port_details *details)
{
    return !isnan(common_counters_of(&details->counters).counts[COUNTER_FLAP]);
}

/* A port that has flapped so often must not pass for having stopped counting. */
static const char *stuck_counter_of_flaps(const struct counters *counters)
{
    const char *stuck = NULL;
    for (const struct counter *one = counters->items; one < counters->items + counters->count;
         one++) {
        if (counter_kind_of(one->name) != COUNTER_FLAP)
            continue;
        if (!counter_is_saturated(one->name, one->value))
            return NULL;
        stuck = one->name;
    }
    return stuck;
}

static void check_flap_counter(struct acceptance *acceptance, uint32_t port, const char *name)
{
    const struct port_details *details = acceptance->ports[port].details;
    const char *stuck = stuck_counter_of_flaps(&details->counters);
    char why[ACCEPT_SENTENCE_BYTES];
    if (!counts_flaps(details))
        judgement_warn(acceptance, "flaps_uncounted",
                       "%s has no counter of flaps, so one between two tests may go unseen.", name);
    if (!stuck)
        return;
    text_format(why, sizeof why,
                "%s has gone down so often that its counter %s is stuck at its maximum, so new "
                "flaps go unseen. Reset it with perfquery -R.",
                name, stuck);
    acceptance->ports[port].in_doubt = true;
    judgement_cannot_pass(acceptance, "flaps_uncounted", why);
}

static void inspect_port(struct acceptance *acceptance, uint32_t port, uint32_t first_on_rail)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    const struct port_facts *facts = matrix->slots[port].facts;
    const struct rail *rail = &matrix->rails[port_matrix_rail_of(matrix, port)];
    const struct accept_limits *limits = &acceptance->request.fields.limits;
    const struct port_details *details = acceptance->ports[port].details;
    char name[ACCEPT_SENTENCE_BYTES] = "";
    ports_name(name, acceptance, port);
    if (!is_same_model(details, acceptance->ports[first_on_rail].details))
        judgement_warn(
            acceptance, "mixed_models",
            "Rail %s has cards of several models. Each is compared only with its own kind.",
            rail->name);
    if (facts->bits_per_s > rail->bits_per_s || facts->mtu > rail->mtu)
        judgement_warn(
            acceptance, "above_majority",
            "%s has a higher link rate or MTU than most of its rail. If all should, give "
            "limits.link_bits_per_s or limits.mtu.",
            name);
    check_flap_counter(acceptance, port, name);
    if (facts->mtu >= (double)limits->mtu)
        return;
    text_append(name, sizeof name, " has an MTU of %.0f, and the limit asks for %d.", facts->mtu,
                (int)limits->mtu);
    judgement_add_suspect(
        acceptance, judgement_make_suspect(acceptance, SCOPE_PORT, &port, 1, "low_mtu", name));
}

/* Those about a device that is not used say nothing of the fabric. */
static void pass_on_findings(struct acceptance *acceptance, uint32_t host)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    const struct host_details *details = &acceptance->hosts[host].first;
    for (size_t i = 0; i < details->finding_count; i++) {
        const struct finding_details *finding = &details->findings[i];
        bool matters = !finding->device[0] || strcmp(finding->code, "device_unusable") == 0;
        for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
            uint32_t port = port_matrix_port(matrix, host, rail);
            matters |= is_judged(acceptance, port) &&
                       strcmp(matrix->slots[port].facts->device, finding->device) == 0;
        }
        if (matters)
            judgement_warn(acceptance, finding->code, "%s: %s",
                           acceptance->request.hosts.names[host], finding->detail);
    }
}

void inventory_judge(struct acceptance *acceptance)
{
    const struct port_matrix *matrix = &acceptance->matrix;
    const struct accept_limits *limits = &acceptance->request.fields.limits;
    for (size_t i = 0; i < ARRAY_LENGTH(traits); i++)
        judge_trait(acceptance, &traits[i]);
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        uint32_t first = PORT_MATRIX_NO_PORT;
        for (uint32_t port = rail; port < port_matrix_size(matrix); port += matrix->rail_count) {
            if (!port_is_active(acceptance, port))
                continue;
            first = first == PORT_MATRIX_NO_PORT ? port : first;
            inspect_port(acceptance, port, first);
        }
        if (first != PORT_MATRIX_NO_PORT && limits->min_link_ratio > 0 &&
            limits->min_bits_per_s <= 0 && judge_payload_rate(matrix->slots[first].facts) <= 0)
            judgement_warn(acceptance, "no_floor",
                           "On rail %s the link rate does not tell what a port can carry, as with "
                           "Soft-RoCE, so its links are only compared with each other. "
                           "limits.min_bits_per_s gives it a floor.",
                           matrix->rails[rail].name);
    }
    for (uint32_t host = 0; host < matrix->host_count; host++)
        if (ports_host_takes_part(acceptance, host))
            pass_on_findings(acceptance, host);
}
