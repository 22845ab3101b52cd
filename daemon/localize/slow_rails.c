#include "localize/slow_rails.h"

#include <math.h>
#include <stdlib.h>

#include "result/rules.h"

/* This many slow links with no port in common point to the rail, and not to a few bad ports. */
#define ENOUGH_DISJOINT_LINKS 4

static struct rail_pair *own_rail_pair(const struct port_matrix *matrix,
                                       struct rail_pair *rail_pairs, uint32_t rail)
{
    return &rail_pairs[rail * matrix->rail_count + rail];
}

/* The best median among the other rails of this link rate. Where ports share a card, each can count
 * on only a part of its link, and is compared by that. */
static double find_best_other_rail(const struct port_matrix *matrix, struct rail_pair *rail_pairs,
                                   uint32_t rail)
{
    const struct rail *own = &matrix->rails[rail];
    double best = 0;
    for (uint32_t i = 0; own->bits_per_s > 0 && i < matrix->rail_count; i++) {
        const struct rail *other = &matrix->rails[i];
        double scale = other->usable_bits_per_s > 0 && own->usable_bits_per_s > 0
                           ? fmin(own->usable_bits_per_s / other->usable_bits_per_s, 1)
                           : 1;
        if (i != rail && other->bits_per_s == own->bits_per_s)
            best = fmax(best, own_rail_pair(matrix, rail_pairs, i)->median * scale);
    }
    return best;
}

/* Whether every link of the rail is under `limit`, and they are too many to share a few bad ports.
 * `taken` has a flag for each port. */
static bool is_wholly_under(const struct judge_rules *rules, const struct port_matrix *matrix,
                            const struct link *links, size_t count, uint32_t rail, double limit,
                            bool *taken)
{
    uint32_t disjoint = 0;
    uint32_t measured = 0;
    for (uint32_t host = 0; host < matrix->host_count; host++)
        taken[port_matrix_port(matrix, host, rail)] = false;
    for (const struct link *link = links; link < links + count; link++) {
        const uint32_t *ends = link->ends;
        if (link->figure <= 0 || port_matrix_rail_of(matrix, ends[0]) != rail ||
            port_matrix_rail_of(matrix, ends[1]) != rail)
            continue;
        if (link->figure >= limit)
            return false;
        if (judge_shares_uplinks(rules, link))
            continue;
        measured++;
        if (!taken[ends[0]] && !taken[ends[1]]) {
            taken[ends[0]] = taken[ends[1]] = true;
            disjoint++;
        }
    }
    /* In an all-pairs sweep three hosts are enough, since one bad port would leave a good link. */
    if (rules->coverage == COVERAGE_ALL_PAIRS)
        return measured >= 3 && matrix->host_count >= 3;
    return rules->coverage == COVERAGE_SOME_PAIRS && disjoint >= ENOUGH_DISJOINT_LINKS;
}

/* Links between rails are slow for the same reason. */
static void spread_trouble(const struct port_matrix *matrix, struct rail_pair *rail_pairs,
                           uint32_t rail)
{
    const struct rail_pair *slow = own_rail_pair(matrix, rail_pairs, rail);
    for (uint32_t other = 0; other < matrix->rail_count; other++) {
        struct rail_pair *crossing[] = {&rail_pairs[rail * matrix->rail_count + other],
                                        &rail_pairs[other * matrix->rail_count + rail]};
        for (int i = 0; i < 2; i++) {
            crossing[i]->trouble = slow->trouble;
            crossing[i]->trouble_limit = slow->trouble_limit;
            if (crossing[i]->own_reference > 0)
                crossing[i]->reference = crossing[i]->own_reference;
        }
    }
}

bool slow_rails_find(const struct judge_rules *rules, const struct port_matrix *matrix,
                     const struct link *links, size_t count, struct rail_pair *rail_pairs)
{
    bool *taken = calloc(port_matrix_size(matrix) + 1, sizeof *taken);
    if (!taken)
        return false;
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        struct rail_pair *rail_pair = own_rail_pair(matrix, rail_pairs, rail);
        if (rail_pair->median <= 0 || rules->shared || rules->coverage == COVERAGE_REPEAT)
            continue;
        const struct rail *usual = &matrix->rails[rail];
        rail_pair->floor =
            rules->min_link_ratio * rules_usable_rate(rules->flows, usual->usable_bits_per_s,
                                                      usual->bits_per_s, usual->bond_members);
        rail_pair->floor = fmax(rail_pair->floor, judge_rail_required_rate(rules, matrix, rail));
        rail_pair->best_other_rail =
            rules->min_ratio_to_rails > 0 ? find_best_other_rail(matrix, rail_pairs, rail) : 0;
        double beside_rails = rules->min_ratio_to_rails * rail_pair->best_other_rail;
        bool behind = rail_pair->median < beside_rails;
        double limit = behind ? beside_rails : rail_pair->floor;
        if (rail_pair->median < limit &&
            is_wholly_under(rules, matrix, links, count, rail, limit, taken)) {
            rail_pair->trouble = behind ? REASON_SLOW_RAIL : REASON_BELOW_LINK_RATE;
            rail_pair->trouble_limit = limit;
            spread_trouble(matrix, rail_pairs, rail);
        } else if (rail_pair->own_reference < beside_rails) {
            rail_pair->reference =
                rail_pair->best_other_rail; /* and retests look for the bad ports */
        }
    }
    free(taken);
    return true;
}

static double limit_of(const struct rail_pair *rail_pair)
{
    return fmax(rail_pair->floor, rail_pair->trouble_limit);
}

const struct link *slow_rails_typical_link(const struct judge_rules *rules,
                                           const struct port_matrix *matrix,
                                           const struct link *links, size_t count,
                                           struct rail_pair *rail_pairs, uint32_t rail)
{
    const struct rail_pair *rail_pair = own_rail_pair(matrix, rail_pairs, rail);
    const struct link *typical = NULL;
    if (rules->coverage != COVERAGE_SOME_PAIRS || rail_pair->median >= limit_of(rail_pair))
        return NULL;
    for (const struct link *link = links; link < links + count; link++)
        if (link->figure > 0 && link->figure <= rail_pair->median &&
            link->retest == rules->collective &&
            port_matrix_rail_of(matrix, link->ends[0]) == rail &&
            port_matrix_rail_of(matrix, link->ends[1]) == rail &&
            (!typical || link->figure > typical->figure))
            typical = link;
    return typical;
}

/* A rail that is just under its limit may reach it by chance. */
void slow_rails_note_test_alone(struct rail_pair *rail_pair, const struct link *link)
{
    rail_pair->crowded = link->figure >= limit_of(rail_pair) &&
                         rail_pair->median < (1 - JUDGE_NEAR_MISS_MARGIN) * link->figure;
}

static enum verdict judge_median(const struct judge_rules *rules, const struct rail_pair *rail_pair,
                                 double median, double undisturbed, double limit)
{
    if (judge_ratio(rules, median, limit) >= 1)
        return VERDICT_PASS;
    return rail_pair->crowded || judge_ratio(rules, undisturbed, limit) >= 1 ? VERDICT_INCONCLUSIVE
                                                                             : VERDICT_FAIL;
}

enum verdict slow_rails_verdict(const struct judge_rules *rules, const struct rail_pair *rail_pair,
                                double limit)
{
    return judge_median(rules, rail_pair, rail_pair->median, rail_pair->undisturbed_median, limit);
}

enum verdict slow_rails_floor_verdict(const struct judge_rules *rules,
                                      const struct rail_pair *rail_pair)
{
    return judge_median(rules, rail_pair, rail_pair->unshared_median,
                        rail_pair->unshared_undisturbed_median, rail_pair->floor);
}

bool slow_rails_revise(const struct judge_rules *rules, const struct rail_pair *rail_pair,
                       struct link *link)
{
    if (!rail_pair->trouble || link->verdict != VERDICT_PASS ||
        link->figure >= rail_pair->trouble_limit)
        return false;
    bool excused = judge_undisturbed(rules, link) >= rail_pair->trouble_limit;
    link->verdict = excused || rail_pair->crowded ? VERDICT_INCONCLUSIVE : VERDICT_FAIL;
    link->reason = rail_pair->crowded ? REASON_NOT_RETESTED
                   : excused          ? link_disturbance_reason(link->disturbance)
                                      : rail_pair->trouble;
    return true;
}
