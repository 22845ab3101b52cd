"""Sweeps on default settings of real hosts behind a leaf-spine fabric."""

import pytest

from harness.sweeps import links_of

HARMS = {
    "slow": lambda link: link.shape(rate="2mbit"),
    "lossy": lambda link: link.shape(loss="10%"),
    "dead": lambda link: link.cut(),
}


def sweep_fabric(lab, leaves, harm=None, **options):
    fabric = lab.leaf_spine(leaves=leaves, host_rate="16mbit", single_rail=True, **options)
    hosts = lab.daemons(leaves)
    if harm:
        HARMS[harm](fabric.uplink(1, 2))
    return fabric, hosts[0].api.run_sweep(hosts=f"node[1-{leaves}]")


def assert_names_the_second_spine(fabric, sweep, leaves):
    details = [suspect["evidence"]["detail"] for suspect in sweep["suspects"]]
    assert [suspect["scope"] for suspect in sweep["suspects"]] == ["uplink"], details
    suspect = sweep["suspects"][0]
    first, second = ({fabric.uplink(leaf, spine).addresses[1] for leaf in range(1, leaves + 1)}
                     for spine in (1, 2))
    assert suspect["uplinks"][0]["from"] == fabric.gateway(1), details
    assert not first & set(suspect["switches"]), details
    return suspect["uplinks"], second


@pytest.mark.full
@pytest.mark.parametrize("harm", HARMS)
def test_a_bad_uplink_is_named_and_its_sibling_is_not(lab, harm):
    fabric, sweep = sweep_fabric(lab, 3, harm, inbound_addresses=True)
    uplinks, second = assert_names_the_second_spine(fabric, sweep, 3)
    assert [uplink["to"] in second for uplink in uplinks] == [True]


@pytest.mark.full
@pytest.mark.parametrize("harm", HARMS)
def test_two_hosts_behind_routers_that_answer_from_any_address(lab, harm):
    fabric, sweep = sweep_fabric(lab, 2, harm)
    uplinks, second = assert_names_the_second_spine(fabric, sweep, 2)
    # Nothing then shows which router the dead link hides.
    assert uplinks[0]["to"] in ({None} if harm == "dead" else second)


@pytest.mark.full
def test_a_healthy_fabric_has_no_suspect(lab):
    _, sweep = sweep_fabric(lab, 3, inbound_addresses=True)
    assert (sweep["verdict"], sweep["suspects"]) == ("pass", []), sweep["warnings"]
    assert {len(link["flow_labels"]) for link in links_of(sweep)} == {8}
    coverage = sweep["summary"]["coverage"]
    assert (coverage["uplinks"], coverage["uplinks_covered"]) == (12, 12)
