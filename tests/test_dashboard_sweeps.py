"""The dashboard's sweeps in Chromium: real ones of a few hosts, and a made-up one of 256."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys

from harness import wait_until
from harness.contract import validate

FLEET = [f"gpu{number:03}" for number in range(256)]
RAILS = [str(number) for number in range(8)]
BAD_LINK = ("5", 200, 77)  # rail, sender, receiver


def heat_map(rail):
    return f'canvas[aria-label^="Heat map of Rail {rail}."]'


def cursor_colour(browser):
    """Red, green and blue near the corner of the focused map's current cell, clear of any cross."""
    return browser.run("""
        const canvas = document.activeElement, cell = canvas.nextSibling.style;
        const [x, y, size] = [cell.left, cell.top, cell.width].map(parseFloat);
        const copy = new OffscreenCanvas(1, 1).getContext('2d');
        copy.drawImage(canvas, -Math.floor(x + 1 + size / 9), -Math.floor(y + 1));
        return [...copy.getImageData(0, 0, 1, 1).data]""")[:3]


def focus_map(browser, rail):
    wait_until(lambda: browser.run("return document.querySelector(arguments[0])?.style.width",
                                   heat_map(rail)), what="the map to be drawn")
    browser.run("arguments[0].focus(); arguments[0].scrollIntoView({block: 'center'})",
                browser.find(heat_map(rail)))


def click_cursor(browser):
    """With the mouse, on the focused map's current cell."""
    frame = browser.run("return document.activeElement.nextSibling")
    ActionChains(browser.driver, duration=0).move_to_element(frame).click().perform()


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
    wait_until(lambda: {row[0].split()[0] for row in browser.rows('[aria-label="Links"]')}
               == {slow.address})

    focus_map(browser, 1)
    browser.press(Keys.ARROW_RIGHT, Keys.ARROW_RIGHT)
    browser.see(f"{hosts[0].address} → {hosts[1].address}: pass", ".readout")
    red, _, blue = cursor_colour(browser)
    assert blue > red
    browser.press("f")
    receiver = re.search(rf"{slow.address} → (\S+): fail", browser.see("fail", ".readout"))[1]
    red, _, blue = cursor_colour(browser)
    assert red > blue

    click_cursor(browser)
    browser.see("Endpoints")
    link = next(each for each in sweep["links"] if not each["retest"] and (
        each["from"]["host"], each["to"]["host"], each["to"]["rail"]) == (
        slow.address, receiver, "1"))
    assert coordinator.api.get(f"/v1/tests/{link['test_id']}").status == 404
    browser.click("Effective settings")
    browser.see(link["test_id"])
    assert f"{link['bits_per_s'] / 1e6:.3g} Mb/s" in browser.texts(".tile strong")

    for host in hosts:
        host.stop()
    browser.driver.refresh()
    browser.see("Its test cannot be shown")
    browser.visit(coordinator, "sweeps?verdict=fail")
    browser.see("Sweep of 4 hosts")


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
        browser.see("Mb/s", ".readout")  # one round after another fills the map
    browser.click("Cancel the sweep")
    browser.see("What was measured until then is kept")
    assert hosts[0].api.get(f"/v1/{browser.address}").json["state"] == "cancelled"


def large_matrix(rail, from_index="0", to_index="0", size="256", **_):
    rows, columns = (range(256)[int(first):][:int(size)] for first in (from_index, to_index))
    verdicts = ["".join("-" if row == column else "f" if (rail, row, column) == BAD_LINK else "p"
                        for column in columns) for row in rows]
    figures = {"-": None, "f": 90e9, "p": 390e9}
    return {"rail": rail, "to_rail": rail, "verdicts": verdicts,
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
