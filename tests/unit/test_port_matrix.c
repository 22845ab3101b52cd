/* Matching rails between hosts that describe their ports differently. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/text.h"
#include "localize/port_matrix.h"

#define HOSTS 4
#define PORTS 4

/* Ports are written as "a" (PCI address a), "a=x" (in subnet x), "a:x" (rail x in the config) or
 * "A" (down). The result has a word for each host, with the address that is on each rail: '!' for a
 * missing port, '?' for an unknown one and '-' for none. */
static void read_host(const char *text, struct port_matrix_host *host, struct port_facts *ports)
{
    *host = (struct port_matrix_host){.answered = text != NULL, .ports = ports};
    for (; text && *text; text += strcspn(text, " "), text += *text == ' ') {
        struct port_facts *port = &ports[host->port_count];
        *port = (struct port_facts){.order = (int)host->port_count++, .active = *text >= 'a'};
        port->pci[0] = (char)(*text | 0x20);
        text_format(port->device, sizeof port->device, "mlx5_%d", port->order);
        port->rail_source = text[1] == '=' ? RAIL_SOURCE_SUBNET : RAIL_SOURCE_PCI_ORDER;
        if (text[1] == ':')
            port->rail_source = RAIL_SOURCE_CONFIG;
        port->rail[0] =
            (char)(port->rail_source == RAIL_SOURCE_PCI_ORDER ? '0' + port->order : text[2]);
    }
}

static void describe(const struct port_matrix *matrix, char *out, size_t size)
{
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++)
        text_append(out, size, "%s", matrix->rails[rail].name);
    for (uint32_t port = 0; port < port_matrix_size(matrix); port++) {
        const struct slot *slot = &matrix->slots[port];
        int mark = slot->state < SLOT_DOWN ? "-?!"[slot->state] : slot->facts->pci[0];
        text_append(out, size, "%s%c", port_matrix_rail_of(matrix, port) ? "" : " ",
                    slot->state == SLOT_DOWN ? mark - 0x20 : mark);
    }
    for (uint32_t i = 0; i < matrix->dead_rail_count; i++)
        text_append(out, size, ", %s is dead", matrix->dead_rails[i].name);
}

static void assert_layout(const char *const texts[HOSTS], const char *chosen, const char *expected)
{
    struct port_matrix_host hosts[HOSTS];
    struct port_facts ports[HOSTS][PORTS];
    struct rail_choice choice = {.count = chosen != NULL};
    struct port_matrix matrix;
    char error[128];
    char layout[128] = "";
    text_copy(choice.names[0], sizeof choice.names[0], chosen);
    for (size_t i = 0; i < HOSTS; i++)
        read_host(texts[i], &hosts[i], ports[i]);
    bool built = port_matrix_build(&matrix, hosts, HOSTS, &choice, error, sizeof error);
    describe(&matrix, layout, sizeof layout);
    assert_string_equal(built ? layout : error, expected);
    port_matrix_free(&matrix);
}

#define FLEET(...) ((const char *const[HOSTS]){__VA_ARGS__})

static void names_that_hosts_share_win_over_order(void **state)
{
    (void)state;
    assert_layout(FLEET("a=x b=y", "a=y b=x", "a=x b=y", NULL), NULL, "xy ab ba ab ??");
    assert_layout(FLEET("a:x b:y", "a:y b:x", "a b", "a b"), NULL, "xy ab ba ab ab");
}

static void routed_fabrics_and_infiniband_go_by_order(void **state)
{
    (void)state;
    assert_layout(FLEET("a=p b=q", "a=r b=s", "a=t b=u", "a=v b=w"), NULL, "01 ab ab ab ab");
    assert_layout(FLEET("a=p b=q", "a=p b=q", "a=r b=s", "a=r b=s"), NULL, "01 ab ab ab ab");
    assert_layout(FLEET("a b", "a b", "b c", "e f"), NULL, "01 ab ab bc ef");
}

static void a_missing_port_does_not_shift_the_others(void **state)
{
    (void)state;
    assert_layout(FLEET("a c", "a b c", "a b c", ""), NULL, "012 a!c abc abc !!!");
    assert_layout(FLEET("A b=y", "a=x b=y", "a=x b=y", "b"), NULL, "0y Ab ab ab !b");
}

static void extra_ports_are_not_expected(void **state)
{
    (void)state;
    assert_layout(FLEET("a b c", "b c", "b c", "b c"), NULL, "010#2 bca bc- bc- bc-");
}

static void rails_are_chosen_by_name_or_position(void **state)
{
    (void)state;
    const char *const *fleet = FLEET("a=x b=y", "a=x b=y", "a=x B=y", "a=x");
    assert_layout(fleet, "y", "y b b B !");
    assert_layout(fleet, "1", "y b b B !");
    assert_layout(fleet, "z", "No host has the rail \"z\". They have: x, y");
}

static void down_ports_count_however_many_they_are(void **state)
{
    (void)state;
    const char *const *dead = FLEET("a B", "a B", "a B", "a B");
    assert_layout(FLEET("a B", "a B", "a B", "a b"), NULL, "01 aB aB aB ab");
    assert_layout(dead, NULL, "0 a a a a, 1 is dead");
    assert_layout(dead, "0", "0 a a a a");
    assert_layout(dead, "1", "1 B B B B, 1 is dead");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_that_hosts_share_win_over_order),
        cmocka_unit_test(routed_fabrics_and_infiniband_go_by_order),
        cmocka_unit_test(a_missing_port_does_not_shift_the_others),
        cmocka_unit_test(extra_ports_are_not_expected),
        cmocka_unit_test(rails_are_chosen_by_name_or_position),
        cmocka_unit_test(down_ports_count_however_many_they_are),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
