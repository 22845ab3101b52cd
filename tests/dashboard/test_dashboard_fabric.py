"""The dashboard's drawing of a fabric, and its heat maps by leaf, in Chromium."""

import pytest
from selenium.webdriver.common.keys import Keys

from harness import simnic_files
from harness.dashboard import card, focus_map
from harness.made_up_fabric import end, fabric_of, suspect_of, swapped_cables, uplink_suspect
from harness.made_up_fleet import large_fleet, serving_instead
from harness.simnic_switches import Switches
from harness.sweeps import PING, addresses, sweep_of

PAIR = [end(1), end(900)]
MARKUP = "<img src=x> spine & co"


def show_fleet(browser, daemon, fabric, suspects):
    fleet = large_fleet() | {"topology": fabric, "suspects": suspects}
    with serving_instead(daemon(token=None), {"/v1/fleet": fleet}) as address:
        browser.driver.get(f"http://{address}/")
        browser.find(".fabric svg")


def assert_legible(browser):
    """No text is small, touches another or leaves the picture."""
    assert browser.run("""
        const picture = document.querySelector('.fabric svg').getBoundingClientRect();
        const texts = [...document.querySelectorAll('.fabric text')].map(
            (text) => [text.textContent, text.getBoundingClientRect()]);
        return texts.filter(([, a]) => a.height < 11 || a.left < picture.left ||
            a.right > picture.right || a.top < picture.top || a.bottom > picture.bottom ||
            texts.some(([, b]) => a !== b && a.left < b.right && b.left < a.right &&
                a.top < b.bottom && b.top < a.bottom)).map(([text]) => text)""") == []


def test_suspects_stand_out_among_1024_hosts_and_names_stay_text(browser, daemon):
    fabric = fabric_of(pods=8, spines=32, cores=128)
    fabric["switches"][256 + 69]["name"] = MARKUP
    show_fleet(browser, daemon, fabric, [
        suspect_of("switch", [MARKUP], PAIR, "rdma_path_blocked", "both"),
        uplink_suspect("leaf166", "spine170", PAIR), swapped_cables(2, ["leaf1", "leaf2"]),
        suspect_of("switch", [], PAIR, uplinks=[{"from": "leaf3"}, {"from": "leaf4"}]),
        suspect_of("group", [], PAIR, group={"from": ["a", "b", "c"], "to": ["d"]})])
    browser.see("256 leaves, 256 spines, 128 cores", card("Fabric"))
    assert browser.texts(".fabric .faulty text") == [
        "✕ unknown switch", "loss", f"✕ {MARKUP}", "blocked"]
    assert browser.texts(".fabric .near .name") == ["spine170", "leaf1", "leaf2", "leaf166"]
    assert browser.texts(".bad-link text") == ["✕ loss"]
    assert browser.texts(".fabric .marked") == ["✕ gpu0002", "miscabled"] * 2
    assert len(browser.texts(".fabric .switch")) < 30 and not browser.texts("main img")
    assert_legible(browser)

    browser.click("1 more suspect")
    assert browser.texts(".suspects h2") == [
        f"! Switch {MARKUP} · both ways · RDMA path blocked",
        "! Uplink leaf166 port 17 → spine170 · loss",
        "! Cabling of gpu0002 mlx5_0:1 and gpu0002 mlx5_1:1 · wrong rail",
        "! Switch next to leaf3, leaf4 · loss", "! Group a, b and 1 more → d · loss"]
    browser.see("is on\nleaf2 port 9, rail 1\nIt belongs on\nleaf1, rail 0", card("Suspects"))
    assert browser.texts(".suspects a") == ["See gpu0002 mlx5_0:1", "See gpu0002 mlx5_1:1"]


@pytest.mark.full
@pytest.mark.parametrize("shape", [
    {"hosts": 8, "per_leaf": 4, "spines": 2, "rails": 1}, {"spines": 0}, {"spines": 128},
    {"per_leaf": 4, "spines": 2, "pods": 64, "cores": 8}], ids=str)
def test_many_suspects_leave_any_shape_legible(browser, daemon, shape):
    fabric = fabric_of(**shape)
    leaves = [each["name"] for each in fabric["switches"] if each["tier"] == 0]
    show_fleet(browser, daemon, fabric, [uplink_suspect(leaves[-1], None, PAIR)] + [
        suspect_of("port", [leaf], [end(host)]) for host, leaf in enumerate(leaves[:-1:5])])
    assert leaves[-1] in browser.texts(".fabric .near .name")
    assert browser.texts(".bad-link.open text") == ["✕ loss"]
    assert_legible(browser)


@pytest.mark.full
def test_the_form_sends_files_and_the_map_follows_their_leaves(browser, fabric, sim, tmp_path):
    net = Switches(fabric, hosts_per_leaf=2)
    hosts = sim(4, link_layer="infiniband")
    a, b, c, d = addresses(hosts)
    cables, routes = tmp_path / "cables.txt", tmp_path / "it's routes.txt"
    cables.write_text(simnic_files.ibnetdiscover(net), "utf-16")
    routes.write_text("SwitchName=a Nodes=n1\nSwitchName=b Nodes=n[2-\n")
    browser.open(hosts[0], "new-sweep?test.kind=ping&expect.min_ratio_to_median=0")
    browser.enter(hosts=f"{a},{c},{b},{d}", topology=f"{cables}\n{routes}")
    browser.see("--rawfile file1 'it'\\''s routes.txt'", "#curl")
    browser.click("Start the sweep")
    assert "line 2" in browser.see("it's routes.txt: ", ".refusal")

    routes.write_text(simnic_files.dump_fts(net))
    browser.enter(topology=f"{cables}\n{routes}")
    for _ in "from the files", "from what the first sweep kept":
        browser.click("Start the sweep")
        browser.see("2 leaves, 2 spines · known from ibnetdiscover", card("Fabric"))
        browser.see("covers 4 of 4 ports", card("Fabric"))
        focus_map(browser, 0)
        browser.press(Keys.ARROW_RIGHT, Keys.ARROW_RIGHT)
        assert browser.see(f"{a} ⇄ {b}: pass", ".readout").endswith(" · leaf1")
        browser.press(Keys.ARROW_RIGHT)
        assert browser.see(f"{a} ⇄ {c}: pass", ".readout").endswith(" · leaf1 ⇄ leaf2")
        browser.click("Run again…")
        browser.see("keep the earlier sweep's")


@pytest.mark.full
def test_a_large_sweep_asks_for_the_part_of_its_map_that_has_the_suspect(browser, sim):
    hosts = sim(2)
    sweep = sweep_of(hosts, test=PING)
    sweep |= {"topology": fabric_of(), "suspects": [uplink_suspect("leaf161", "spine3", PAIR)],
              "hosts": [{"host": f"gpu{number:04}", "error": None} for number in range(1024)]}
    with serving_instead(hosts[0], {f"/v1/sweeps/{sweep['id']}": sweep}) as address:
        browser.driver.get(f"http://{address}/#/sweeps/{sweep['id']}")
        browser.see("From gpu0512 … gpu0767", "[name=row] :checked")
        browser.see("no host at index 512", ".maps")
        browser.use("[name=row] option", lambda option: option.click())
        browser.use("[name=column] option", lambda option: option.click())
        focus_map(browser, 0)
        assert browser.address.endswith("?row=0&column=0")
