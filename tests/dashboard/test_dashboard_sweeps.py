"""The dashboard's sweeps in Chromium: real ones of a few hosts, and a made-up one of 256."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from selenium.webdriver.common.keys import Keys

from harness import wait_until
from harness.client import run_client
from harness.contract import validate
from harness.dashboard import card, click_cursor, cursor_colour, focus_map
from harness.fleet_config import form_fleet
from harness.old_history import restart_on_format_2
from harness.sweeps import BRIEF, LENIENT, PING, addresses, hosts_of, links_of, sweep_of

FLEET = [f"gpu{number:03}" for number in range(256)]
RAILS = [str(number) for number in range(8)]
BAD_LINK = ("5", 200, 77)  # rail, sender, receiver


def test_a_slow_port_leads_from_the_form_to_the_test_of_its_link(browser, sim):
    coordinator, *hosts = sim(5, ports=2, bits_per_s=40e6)
    slow = hosts[2]
    slow.nic.ports[1].send.set_rate(8e6)
    browser.open(coordinator, "new-sweep")
    browser.enter(**{"hosts": ",".join(host.address for host in hosts), "test.size_bytes": "8k",
                     "test.duration_s": "0.3", "expect.min_ratio_to_median": "0.5"})
    assert '"test": {' in browser.see("/v1/sweeps?wait=", "#curl")
    browser.click("Start the sweep")

    suspect = browser.see(f"Port {slow.address} sim1:1 · sending", ".suspects")
    sweep = coordinator.api.get(f"/v1/{browser.address}").json
    assert [each["evidence"]["detail"] in suspect for each in sweep["suspects"]] == [True]
    assert browser.find(".suspects").rect["y"] < browser.find("canvas").rect["y"]
    assert len(browser.texts("canvas")) == 2
    browser.enter(verdict="fail")
    wait_until(lambda: {row[0].split()[0] for row in browser.rows(card("Links"))}
               == {slow.address})

    focus_map(browser, 1)
    browser.press(Keys.ARROW_RIGHT, Keys.ARROW_RIGHT)
    browser.see(f"{hosts[0].address} → {hosts[1].address}: pass", ".readout")
    passed = cursor_colour(browser)  # on a busy machine it may be far from the median too
    browser.press("f")
    receiver = re.search(rf"{slow.address} → (\S+): fail", browser.see("fail", ".readout"))[1]
    red, _, blue = cursor_colour(browser)
    assert red > blue and blue < passed[2]

    click_cursor(browser)
    browser.see("Endpoints")
    link = next(each for each in sweep["links"] if not each["retest"] and (
        each["from"]["host"], each["to"]["host"], each["to"]["rail"]) == (
        slow.address, receiver, "1"))
    assert coordinator.api.get(f"/v1/tests/{link['test_id']}").status == 404
    browser.click("Effective settings")
    browser.see(link["test_id"])
    assert f"{link['bits_per_s'] / 1e6:.3g} Mb/s" in browser.texts(".tile strong")

    assert browser.texts(".heading .badge") == ["✕ fail"]
    browser.see("The sweep failed this link · below median", ".notice")

    for go_back in browser.driver.back, lambda: browser.click("← The sweep"):
        go_back()
        browser.see(f"{slow.address} → {receiver}: fail", ".readout")
        assert browser.find("[name=verdict]").get_attribute("value") == "fail"
        browser.press(Keys.ENTER)
        browser.see("Endpoints")

    for host in hosts:
        host.stop()
    browser.driver.refresh()
    browser.see("Its test cannot be shown")
    browser.visit(coordinator, "sweeps?verdict=fail")
    browser.see("Sweep of 4 hosts")


@pytest.mark.full
def test_a_form_without_hosts_takes_the_fleet(browser, sim):
    hosts = sim(3, config="")
    form_fleet(hosts)
    for kind, collection in ("sweep", "sweeps"), ("acceptance", "acceptances"):
        browser.open(hosts[0], f"new-{kind}?dry_run=true")
        browser.see("by default the whole fleet")
        browser.click(f"Start the {kind}")
        wait_until(lambda: browser.address.startswith(collection))
        started = hosts[0].api.get(f"/v1/{browser.address}").expect(200)
        assert started["request"]["hosts"] == addresses(hosts)


@pytest.mark.full
def test_a_plan_becomes_a_live_sweep_that_can_be_cancelled(browser, sim):
    hosts = sim(3, bits_per_s=20e6)
    browser.open(hosts[0], "new-sweep?repeat=500&test.duration_s=0.2&test.size_bytes=8k")
    browser.enter(hosts=json.dumps([host.address for host in hosts]), dry_run="true")
    browser.click("Start the sweep")
    browser.see("Would take")
    assert "1,500" in browser.texts(".tile strong")
    browser.click("Run it…")
    browser.click("Start the sweep")

    browser.see("of 3,000 links")
    focus_map(browser, 0)
    browser.press(Keys.ARROW_RIGHT)
    for keys in [Keys.ARROW_RIGHT], [Keys.ARROW_RIGHT], [Keys.ARROW_DOWN]:
        browser.press(*keys)
        browser.see("measured, not judged, ", ".readout")  # one round after another fills the map
    browser.press(Keys.ENTER)
    browser.see("measured, not judged", ".heading")
    browser.driver.back()
    browser.click("Cancel the sweep")
    browser.see("What was measured until then is kept")
    assert hosts[0].api.get(f"/v1/{browser.address.partition('?')[0]}").json["state"] == "cancelled"


def started_sweep(browser, coordinator):
    """Submits the form, and returns the sweep once its page shows it ended."""
    browser.click("Start the sweep")
    browser.see("Save JSON")
    return coordinator.api.get(f"/v1/{browser.address}").expect(200)


@pytest.mark.full
def test_a_sweep_can_be_repeated_compared_with_and_run_again(browser, sim):
    hosts = sim(4, bits_per_s=40e6)
    hosts[2].nic.ports[0].send.set_rate(8e6)
    sweep = sweep_of(hosts)

    def follow(button, earlier=sweep, **changes):
        browser.open(hosts[0], f"sweeps/{earlier['id']}")
        browser.click(button)
        browser.enter(**changes)
        return started_sweep(browser, hosts[0])

    repeat = follow("Repeat its failures…")
    assert repeat["asked"] == {"failed_links_of": sweep["id"]}
    assert hosts[2].address in {hosts_of(link)[0] for link in links_of(repeat, "fail")}
    assert "Compare with it" not in browser.see("The sweep that it repeats", ".heading")
    assert follow("Run again…", repeat)["asked"] == repeat["asked"]

    hosts[2].nic.ports[0].send.set_rate(40e6)
    compared = follow("Compare with it…")
    browser.see("Against the baseline")
    assert compared["asked"] == sweep["asked"] | {"expect": LENIENT | {"baseline": sweep["id"]}}
    pings = follow("Run again…", **{"test.kind": "ping", "test.duration_s": "",
                                    "test.size_bytes": ""})
    assert pings["request"]["test"]["transport"] == "ud"


@pytest.mark.full
def test_a_killed_sweep_claims_no_pass_and_can_be_resumed(browser, sim):
    hosts = sim(3, bits_per_s=20e6)
    asked = {"hosts": addresses(hosts), "test": BRIEF, "repeat": 500, "expect": LENIENT}
    killed = hosts[0].api.post("/v1/sweeps", asked).expect(202)["id"]
    wait_until(lambda: (hosts[0].api.get("/v1/sweeps").json["sweeps"][0]["summary"] or {}).get(
        "passed"))
    hosts[0].kill()
    hosts[0].start()
    browser.open(hosts[0], f"sweeps/{killed}")
    assert "Repeat its failures" not in browser.see("Resume…", ".heading")
    assert "✓ pass" not in browser.see("Links measured, not judged")
    browser.click("Resume…")
    browser.click("Start the sweep")
    browser.see("The sweep that it resumes", ".heading")
    assert hosts[0].api.get(f"/v1/{browser.address}").json["asked"] == {"resume": killed}
    browser.see("of 3,000 links")
    hosts[0].api.post(f"/v1/{browser.address}/cancel").expect(200)
    browser.click("Run again…")
    assert json.loads(browser.see("hosts", "#curl").split("-d ")[1].strip("'")) == asked


def test_a_plan_names_its_suspects_and_a_ping_map_is_whole(browser, sim):
    hosts = sim(3, ports=2)
    pings = sweep_of(hosts, test=PING, rails="all")
    browser.open(hosts[0], f"sweeps/{pings['id']}?map=1&map_to=0")
    focus_map(browser, "1 → 0")
    browser.press(Keys.ARROW_RIGHT, Keys.ARROW_RIGHT)
    browser.see(f"{hosts[0].address} ⇄ {hosts[1].address}: pass", ".readout")
    browser.press(Keys.ARROW_LEFT, Keys.ARROW_DOWN)
    browser.see(f"{hosts[1].address} ⇄ {hosts[0].address}: pass", ".readout")
    browser.press(Keys.ENTER)
    browser.see("✓ pass", ".heading")

    hosts[1].nic.ports[1].down()
    plan = sweep_of(hosts, dry_run=True)
    browser.visit(hosts[0], f"sweeps/{plan['id']}")
    browser.see(f"Port {hosts[1].address} sim1:1", ".suspects")


@pytest.mark.full
def test_a_map_keeps_its_address_when_the_sweep_ends_and_names_its_reference(browser, sim):
    hosts = sim(4, ports=2, bits_per_s=40e6)
    for host in hosts[1:]:
        host.nic.ports[1].send.set_rate(8e6)
    sweep = hosts[0].api.post("/v1/sweeps", {
        "hosts": addresses(hosts), "rails": "all", "repeat": 500, "test": BRIEF, "expect": LENIENT,
    }).expect(202)
    path = f"/v1/sweeps/{sweep['id']}"
    browser.open(hosts[0], f"sweeps/{sweep['id']}")
    browser.see("100% of the median of the links shown", ".legend")
    browser.find("[name=map] option:last-child").click()
    wait_until(lambda: browser.texts(".map h3") == ["Rail 1"])
    wait_until(lambda: hosts[0].api.get(path).json["progress"]["links_done"] >= 48, 120)
    ended = hosts[0].api.post(f"{path}/cancel").expect(200)
    rail, = (each for each in ended["summary"]["rails"] if each["rail"] == each["to_rail"] == "1")
    for _ in range(2):
        browser.see(f"reference {rail['reference'] / 1e6:.3g} Mb/s", ".map")
        assert browser.texts(".map h3") == ["Rail 1"]
        browser.see("100% of each rail's reference", ".legend")
        browser.driver.refresh()


@pytest.mark.full
def test_a_saved_sweep_has_every_link(browser, sim, tmp_path):
    hosts = sim(4, ports=4, config='[rails]\n@SUM(A1,"x") = sim0\n007 = sim1\n1e5 = sim2\n')
    sweep = sweep_of(hosts, test=PING | {"iterations": 1}, repeat=45)
    browser.devtools("Page.setDownloadBehavior", behavior="allow", downloadPath=str(tmp_path))
    browser.open(hosts[0], f"sweeps/{sweep['id']}")
    browser.click("Save JSON")
    file = tmp_path / f"{sweep['id']}.json"
    wait_until(file.exists)
    links = hosts[0].api.get(f"/v1/sweeps/{sweep['id']}/links", limit=10000).json["links"]
    assert len(links) >= 1080
    assert json.loads(file.read_text()) == sweep | {"links": links, "next_cursor": None}

    browser.click("Save CSV")
    file = tmp_path / f"{sweep['id']}.csv"
    wait_until(file.exists)
    printed = run_client("sweep", "--via", hosts[0].address, "--id", sweep["id"], "--csv").stdout
    assert file.read_text() == re.sub(r"\.0(?=,)", "", printed)


@pytest.mark.full
def test_links_that_the_history_dropped_do_not_read_as_untested(browser, sim):
    hosts = sim(3, config="[history]\nmax_bytes = 1\nhold_s = 0\n")
    sweep = sweep_of(hosts, test=PING)
    wait_until(lambda: "map" in hosts[0].api.get(f"/v1/sweeps/{sweep['id']}").json.get(
        "dropped", []))
    browser.open(hosts[0], f"sweeps/{sweep['id']}")
    browser.see("The history has dropped the links that passed", card("Links"))
    focus_map(browser, 0)
    browser.press(Keys.ARROW_RIGHT, Keys.ARROW_RIGHT)
    browser.see("no longer kept", ".readout")
    browser.visit(hosts[0], f"link/{sweep['id']}?from={hosts[0].address}&to={hosts[1].address}")
    browser.see("It did not fail")


@pytest.mark.full
def test_a_map_outlasts_the_rows_of_its_passed_links(browser, sim):
    hosts = sim(3, config="[history]\nmax_bytes = 150KiB\nhold_s = 0\n")
    sweep = sweep_of(hosts, test=PING, repeat=100)
    wait_until(lambda: hosts[0].api.get(f"/v1/sweeps/{sweep['id']}").json.get("dropped")
               == ["passed_links"])
    browser.open(hosts[0], f"sweeps/{sweep['id']}")
    browser.see("The history has dropped the links that passed", card("Links"))
    assert "no longer kept" not in browser.see("failed", ".legend")
    focus_map(browser, 0)
    browser.press(Keys.ARROW_RIGHT, Keys.ARROW_RIGHT)
    browser.see(f"{hosts[0].address} ⇄ {hosts[1].address}: pass, ", ".readout")
    browser.press(Keys.ENTER)
    browser.see("It did not fail")


@pytest.mark.full
def test_sweeps_of_format_2_run_again_with_todays_checks_and_claim_no_pass(browser, sim):
    hosts = sim(3, config="[history]\nmax_age_s = 0\n")
    _, (passed, _, killed) = restart_on_format_2(hosts[0])
    browser.open(hosts[0], f"sweeps/{passed['id']}")
    browser.click("Run again…")
    browser.see("was not kept")
    browser.enter(hosts=json.dumps(addresses(hosts)))
    again = started_sweep(browser, hosts[0])
    assert (again["state"], again["summary"]["links"]) == ("completed", 3)
    assert again["request"]["test"].items() >= {"kind": "ping", "iterations": 10}.items()
    assert again["request"]["expect"]["min_ratio_to_median"] == 0.125

    link, *_ = hosts[0].api.get(f"/v1/sweeps/{killed['id']}/links").json["links"]
    browser.visit(hosts[0], "link/{}?from={}&to={}".format(killed["id"], *hosts_of(link)))
    browser.see("measured, not judged", ".heading")


def large_matrix(rail, from_index="0", to_index="0", size="256", **_):
    rows, columns = (range(256)[int(first):][:int(size)] for first in (from_index, to_index))
    verdicts = ["".join("-" if row == column else "f" if (rail, row, column) == BAD_LINK else "p"
                        for column in columns) for row in rows]
    figures = {"-": None, "f": 90e9, "p": 390e9}
    return {"rail": rail, "to_rail": rail, "verdicts": verdicts,
            "from_leaves": [None] * len(rows), "to_leaves": [None] * len(columns),
            "from_hosts": [FLEET[row] for row in rows],
            "to_hosts": [FLEET[column] for column in columns],
            "figures": [[figures[letter] for letter in letters] for letters in verdicts]}


def enlarge(sweep):
    """A real sweep's document, as if 256 hosts with eight rails had taken part."""
    rail, = sweep["summary"]["rails"]
    rails = [rail | {"rail": name, "to_rail": name, "median": 390e9, "reference": 390e9,
                     "failed": int(name == BAD_LINK[0])} for name in RAILS]
    return sweep | {"id": "large", "rails": RAILS, "summary": sweep["summary"] | {"rails": rails},
                    "hosts": [sweep["hosts"][0] | {"host": name} for name in FLEET]}


@pytest.fixture
def large_fleet(sim):
    """Stands before a daemon, and adds the sweep `large`. It notes the paths that it served."""
    first, second = sim()
    real = first.api.run_sweep(hosts=[first.address, second.address], test={"duration_s": 0.1})
    sweep = enlarge(real)
    validate(sweep, "sweep.schema.json")
    validate(large_matrix("5", "192", "64", "32"), "sweep-matrix.schema.json")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            server.served.append(self.path)
            if url.path == "/v1/sweeps/large":
                self.answer(200, "application/json", json.dumps(sweep).encode())
            elif url.path == "/v1/sweeps/large/matrix":
                matrix = large_matrix(**dict(parse_qsl(url.query)))
                self.answer(200, "application/json", json.dumps(matrix).encode())
            else:
                reply = first.api.get(self.path.replace("/large/", f"/{real['id']}/"))
                self.answer(reply.status, reply.headers["Content-Type"], reply.body)

        def answer(self, status, media_type, body):
            self.send_response(status)
            self.send_header("Content-Type", media_type)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.served = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.mark.full
def test_one_bad_link_among_256_hosts_is_two_clicks_away(browser, large_fleet):
    browser.driver.get(f"http://127.0.0.1:{large_fleet.server_port}/#/sweeps/large")
    browser.see("1 failed", ".maps")
    assert len(browser.texts("canvas")) == 8
    assert len(browser.texts("main *")) < 1000
    assert all("limit=25" in path for path in large_fleet.served if "/links" in path)

    for rail in RAILS:  # the first to arrive wait for the last before they join the page
        focus_map(browser, rail)
    focus_map(browser, 5)
    browser.press("f")
    browser.see("gpu200 → gpu077: fail, 90 Gb/s (23.1%)", ".readout")
    red, _, blue = cursor_colour(browser)
    assert red > blue
    click_cursor(browser)
    browser.see("Zoom out")
    assert browser.address == "sweeps/large?map=5&row=192&column=64&zoom=1"

    browser.driver.refresh()
    focus_map(browser, 5)
    assert len(browser.texts("canvas")) == 1
    browser.press("f")
    click_cursor(browser)
    wait_until(lambda: browser.address == "link/large?from=gpu200&to=gpu077&rail=5&to_rail=5")
