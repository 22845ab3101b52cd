#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/text.h"
#include "host/rails.h"
#include "made_up_host.h"

static void assert_rails(struct made_up_host *host, const char *config, const char *expected)
{
    config_unref(made_up_configure(host, config));
    char rails[512] = "";
    for (size_t i = 0; i < host->inventory.device_count; i++) {
        const struct port *port = &host->ports[i];
        text_append(rails, sizeof rails, "%s", i ? " " : "");
        if (port->excluded || host->devices[i].port_count == 0)
            text_append(rails, sizeof rails, "-");
        else
            text_append(rails, sizeof rails, "%s=%s", rails_source_name(port->rail_source),
                        port->rail);
    }
    assert_string_equal(rails, expected);
}

static void a_subnet_names_a_rail_only_when_it_is_distinct_and_shared(void **state)
{
    (void)state;
    struct made_up_host host = {0};
    made_up_roce(&host, "flat", "2001:db8::1/64 10.0.9.1/24 10.0.1.77/26");
    made_up_roce(&host, "v6", "2001:db8:1::1/64");
    made_up_roce(&host, "twin0", "10.2.0.1/24");
    made_up_roce(&host, "twin1", "10.2.1.1/16");
    made_up_roce(&host, "cable", "10.4.0.1/30 2001:db8:4::1/127");
    made_up_route(made_up_roce(&host, "routed", "10.5.0.1/24"), "10.0.0.0/8");
    made_up_roce(&host, "bare", "");
    made_up_infiniband(&host, "ib", "10.7.0.1/24");
    assert_rails(&host, "",
                 "subnet=10.0.1.64/26 subnet=2001:db8:1::/64 pci_order=2 pci_order=3 pci_order=4 "
                 "pci_order=5 pci_order=6 pci_order=7");
}

static void the_config_names_rails_by_pci_address_device_or_cidr(void **state)
{
    (void)state;
    struct made_up_host host = {0};
    made_up_roce(&host, "mlx5_0", "10.0.0.1/24");
    made_up_roce(&host, "mlx5_1", "10.1.0.1/24");
    made_up_roce(&host, "mlx5_2", "2001:db8:2::1/64");
    made_up_roce(&host, "bnxt_re0", "10.3.0.1/24");
    made_up_roce(&host, "mlx5_4", "10.4.0.1/24");
    assert_rails(&host,
                 "[rails]\na = 10:00.0\nb = mlx5_9, mlx5_1:1\nc = 2001:db8::/32\nd = bnxt*\n"
                 "e = mlx5_4/2 0000:50:00.0\n",
                 "config=a config=b config=c config=d config=e");
    assert_rails(&host, "[rails]\ne = mlx5_4/2 0000:50:00.1 10.4.1.0/24\n",
                 "subnet=10.0.0.0/24 subnet=10.1.0.0/24 subnet=2001:db8:2::/64 subnet=10.3.0.0/24 "
                 "subnet=10.4.0.0/24");
}

static void an_excluded_port_has_no_place_and_an_unusable_device_keeps_its_own(void **state)
{
    (void)state;
    struct made_up_host host = {0};
    made_up_infiniband(&host, "storage", NULL);
    made_up_infiniband(&host, "first", NULL);
    made_up_infiniband(&host, "broken", NULL);
    made_up_infiniband(&host, "third", NULL);
    host.devices[2].port_count = 0;
    assert_rails(&host, "[daemon]\nexclude_ports = storage\n", "- pci_order=0 - pci_order=2");
}

static void a_port_that_goes_down_keeps_its_rail(void **state)
{
    (void)state;
    struct made_up_host host = {0};
    struct port *flat = made_up_roce(&host, "keeps0", "2001:db8::1/64");
    struct port *routed = made_up_roce(&host, "keeps1", "10.1.0.1/24");
    made_up_route(routed, "0.0.0.0/0");
    assert_rails(&host, "", "subnet=2001:db8::/64 pci_order=1");
    flat->state = routed->state = IBV_PORT_DOWN;
    flat->address_count = routed->route_count = 0;
    routed->ipv4_gateway = false;
    assert_rails(&host, "", "subnet=2001:db8::/64 pci_order=1");
}

static void a_port_never_seen_up_is_routed_if_the_others_are(void **state)
{
    (void)state;
    struct made_up_host host = {0};
    made_up_route(made_up_roce(&host, "up", "10.0.0.1/24"), "10.0.0.0/8");
    made_up_roce(&host, "never_up", "10.1.0.1/24")->state = IBV_PORT_DOWN;
    assert_rails(&host, "", "pci_order=0 pci_order=1");
}

static void assert_refused(const char *text, const char *line, const char *word)
{
    char why[CONFIG_ERROR_BYTES];
    const struct config *config = config_parse(text, &(struct config_flags){0}, why);
    assert_non_null(config);
    assert_false(rails_check_config(config, why, sizeof why));
    assert_non_null(strstr(why, line));
    assert_non_null(strstr(why, word));
    config_unref(config);
}

static void a_bad_entry_is_refused_with_its_line(void **state)
{
    (void)state;
    static const char *const entries[] = {"10.0.0.0/33", "10.0.0/24",     "10.0.0.256",
                                          "mlx5_0:0",    "0000:3b:00",    "0000:3b:00.8",
                                          "mlx5_0:",     "2001:db8::/129"};
    for (size_t i = 0; i < ARRAY_LENGTH(entries); i++) {
        char text[128];
        text_format(text, sizeof text, "[rails]\na = mlx5_0\nb = mlx5_1, %s\n", entries[i]);
        assert_refused(text, "line 3", entries[i]);
    }
    assert_refused("[rails]\na = ,\n", "line 2", "no port");
    assert_refused("\n[daemon]\nexclude_ports = a/b\n", "line 3", "a/b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_subnet_names_a_rail_only_when_it_is_distinct_and_shared),
        cmocka_unit_test(the_config_names_rails_by_pci_address_device_or_cidr),
        cmocka_unit_test(an_excluded_port_has_no_place_and_an_unusable_device_keeps_its_own),
        cmocka_unit_test(a_port_that_goes_down_keeps_its_rail),
        cmocka_unit_test(a_port_never_seen_up_is_routed_if_the_others_are),
        cmocka_unit_test(a_bad_entry_is_refused_with_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
