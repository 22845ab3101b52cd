"""The Fleet page in Chromium: a real mesh of a few hosts, and a made-up one of 1,024."""

from datetime import datetime, timedelta, timezone

import pytest
from selenium.webdriver.common.keys import Keys

from harness import wait_until
from harness.contract import validate
from harness.dashboard import card
from harness.fleet_config import READ_TOKEN
from harness.made_up_fleet import large_fleet, serving_instead
from harness.mesh import mesh_fleet, wait_for_suspects

GRID = card("Hosts by rails")


def signs(browser):
    """Each row of the grid as its host, and the first character of its status and of each cell."""
    return [(host, "".join(cell[0] for cell in cells)) for host, *cells in browser.rows(GRID)]


@pytest.mark.full
def test_a_lossy_port_leads_to_its_figures_and_to_a_sweep(browser, sim):
    first, second, bad, last = mesh_fleet(sim, 4, 2)
    browser.open(first)
    browser.see("✓ No suspects")
    healthy = [(host.address, "✓✓✓") for host in (first, second, bad, last)]
    wait_until(lambda: signs(browser) == healthy)

    bad.nic.ports[1].send.set_loss(0.3)
    browser.see(f"Port {bad.address} sim1:1 · sending · loss", card("Suspects"))
    browser.see("Critical", card("Suspects"))
    wait_until(lambda: signs(browser)[0] == (bad.address, "✕✓✕"))
    browser.see("% lost", ".cell.bad")
    browser.use(".cell.bad", lambda cell: cell.click())
    browser.see(f"{bad.address} sim1:1", "h1")
    browser.find(f"{card('Loss')} .forward polyline")
    sent, received, _ = browser.texts(".tile strong")
    assert float(sent.removesuffix("%")) > 0 and received == "0%"
    assert sorted(row[0] for row in browser.rows(card("Peers"))) == sorted(
        f"{host.address} sim1:1" for host in (first, second, last))

    browser.visit(second)
    browser.enter(token=READ_TOKEN + "\n")
    browser.see("The read-only token cannot start it", card("Suspects"))
    assert not browser.use(".confirm button", lambda button: button.is_enabled())

    browser.visit(first)
    suspect, = wait_for_suspects(first)
    assert bad.address in browser.see("Runs ", ".confirm")
    browser.click("Confirm with a sweep")
    wait_until(lambda: browser.address.startswith("sweeps/"))
    address = browser.address
    assert first.api.get(f"/v1/{address}").json["asked"] == suspect["confirm"]
    first.api.post(f"/v1/{address}/cancel")
    browser.visit(first)
    browser.see("this host", card("Recent sweeps"))

    browser.visit(second)
    browser.see(first.address, card("Recent sweeps"))
    link = browser.use(f"{card('Recent sweeps')} a", lambda link: link.get_attribute("href"))
    assert link == f"http://{first.address}/#/{address}"
    second.stop()
    browser.see("This view is stale")
    assert browser.texts(".heading .badge") == ["? stale"]
    second.start()
    wait_until(lambda: not browser.texts(".stale"))


@pytest.mark.full
def test_an_ended_suspect_is_listed_and_a_frozen_daemon_makes_the_view_stale(browser, sim):
    first, _, bad = mesh_fleet(sim, 3, 1)
    browser.open(first)
    bad.nic.ports[0].down()
    browser.see("port down", card("Suspects"))
    bad.nic.ports[0].up()
    assert "cleared" in browser.see(f"Port {bad.address} sim0:1", card("Earlier suspects"))
    bad.nic.ports[0].block()
    browser.click("✕ RDMA path blocked")
    browser.see("what a blocked link is losing now")
    browser.click("← The fleet")
    browser.see("RDMA path blocked", card("Suspects"))
    first.freeze()
    browser.see("This view is stale")
    first.thaw()
    wait_until(lambda: not browser.texts(".stale"))


def port_with_a_gap():
    """Five points, two that were not measured, five more, a hole, and a last one."""
    now = datetime.now(timezone.utc)
    points = [{"time": (now - timedelta(seconds=10 * (20 - step))).isoformat(), **dict.fromkeys(
        ("send_loss_ratio", "receive_loss_ratio", "p50_ns", "p99_ns"),
        None if step in (5, 6) else 0.02)} for step in (*range(12), 19)]
    loss = {"probes": 100, "lost": 2, "loss_ratio": 0.02}
    figures = {"send": loss, "receive": loss} | {
        part: {"samples": 98, "p50_ns": ns, "p99_ns": ns} for part, ns in
        {"round_trip": 9000, "wire": 2000, "responder": 3000, "prober": 4000}.items()}
    port = {"device": "mlx5_5", "port": 1, "short": figures, "long": figures}
    peers = [port | {"host": "gpu0001", "status": "failing", "clock": "nic"}]
    return {"host": "gpu0900", "recent": {"step_s": 10, "points": points},
            "day": {"step_s": 300, "points": points[:1]},
            "port": port | {"rail": "5", "status": "critical", "detail": None, "peers": peers}}


def test_a_bad_port_among_1024_hosts_comes_first_and_its_gaps_stay_gaps(browser, daemon):
    documents = {"/v1/fleet": large_fleet(), "/v1/fleet/port": port_with_a_gap()}
    validate(documents["/v1/fleet/port"], "fleet-port.schema.json")
    with serving_instead(daemon(token=None), documents) as address:
        browser.driver.get(f"http://{address}/")
        browser.see("1,024 hosts: 1 critical, 1 unknown, 1,022 ok", ".heading")
        assert signs(browser)[:3] == [
            ("gpu0900", "✕✓✓✓✓✓✕✓✓"), ("gpu0500", "?I"), ("gpu0000", "✓" * 9)]
        assert len(browser.texts("main *")) < 1000
        browser.click("Next page")
        browser.see("33 to 64 of 1,024 hosts")
        browser.enter(find="U090")
        browser.see("1 to 10 of 10 hosts")

        browser.click("✕ critical")
        lines = f"{card('Loss')} .forward polyline"
        browser.find(lines)
        assert browser.run("return [...document.querySelectorAll(arguments[0])]"
                           ".map((line) => line.points.length)", lines) == [5, 5, 1]
        assert browser.rows(card("Peers"))[0][4:] == ["9 µs", "2 µs", "3 µs", "4 µs", "NIC"]
        browser.run("arguments[0].focus()", browser.find(".chart svg"))
        browser.press(Keys.END)
        browser.see("sending 2%", ".legend")
        browser.click("24 hours")
        wait_until(lambda: len(browser.texts(lines)) == 1)
        browser.click("← The fleet")
        browser.see("1 to 10 of 10 hosts")
