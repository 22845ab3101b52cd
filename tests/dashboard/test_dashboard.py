"""The dashboard in Chromium, against real daemons: tokens, hosts, tests and their history."""

import itertools
import json
import os
import re
import subprocess

import pytest
from selenium.webdriver.common.keys import Keys

from harness import ROOT, TOKEN, wait_until
from harness.dashboard import card, megabits, points

MARKUP = '<img src=x onerror="document.title=1">'


def test_every_file_is_served_under_a_strict_policy(daemon):
    api = daemon().api.with_token(None)
    files = [path for path in (ROOT / "daemon/web").iterdir() if path.name != "Makefile.inc"]
    for address, path in [("/?from=chat", ROOT / "daemon/web/index.html"),
                          *((f"/web/{path.name}", path) for path in files)]:
        reply = api.get(address)
        assert (reply.status, reply.body) == (200, path.read_bytes())
        policy = dict(rule.split(" ", 1)
                      for rule in reply.headers["Content-Security-Policy"].split("; "))
        assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
        assert set(policy.values()) == {"'none'", "'self'", "'script'"}
        assert set(re.findall(r"https?://[^'\"]+", reply.text)) <= {"http://www.w3.org/2000/svg"}
    for address in ("/web/Makefile.inc", "/web/..%2fmain.c", "/web/"):
        assert api.get(address).expect(404)["code"] == "not_found"


def test_a_shared_link_asks_for_the_token_and_then_opens(browser, sim):
    first, second = sim()
    test = first.api.pass_test(second.address, kind="ping")
    browser.visit(first, f"tests/{test['id']}")
    browser.enter(token="not-the-token\n")
    browser.see("Wrong token")
    browser.enter(token="tökén’\n")
    browser.see("not plain ASCII")
    browser.enter(token=f" {TOKEN} \n")
    browser.see("ping · send")
    assert browser.address == f"tests/{test['id']}"
    assert browser.run("return localStorage.length") == 0
    browser.driver.refresh()
    browser.see("ping · send")

    browser.visit(first, "token")
    browser.click("Forget the current token")
    browser.visit(first, "tests")
    browser.see("Enter a token")


def test_the_read_only_token_shows_all_and_starts_nothing(browser, daemon, tmp_path):
    token = "r" * 32
    (tmp_path / "read").touch(0o600)
    (tmp_path / "read").write_text(token)
    host = daemon(config=f"[access]\nread_token_file = {tmp_path / 'read'}\n")
    browser.visit(host, "new-test?peer=127.0.0.1")
    browser.enter(token=token + "\n")
    browser.see("The token is read-only", ".notice")
    assert not browser.find("button.primary").is_enabled()
    browser.visit(host, "host")
    browser.see("The token is read-only", ".heading")
    assert host.api.host_info()["read_only"] is False


def test_the_host_page_shows_ports_and_findings(browser, sim):
    host, = sim(1, ports=2, config="[daemon]\nhost_name = gpu17\n")
    host.nic.ports[1].down()
    finding, = host.api.host_info()["findings"]
    browser.open(host, "host")
    browser.see("gpu17", "h1")
    assert finding["detail"] in browser.see(finding["hint"].replace("`", ""), "[role=alert]")
    up, down = browser.rows(card("Ports"))
    assert (up[:2], down[:2]) == (["sim0:1", "✓ active"], ["sim1:1", "✕ down"])
    assert "100 Gb/s" in up
    host.nic.ports[1].up()
    browser.see("no findings", ".heading")
    browser.click("Test this port")
    browser.see('"device": "sim0"', "#curl")


def test_empty_and_error_states_explain_themselves(browser, daemon, fabric):
    host = daemon(token=None, env=fabric.add_host(ports=0).env())
    for address, text in [
        ("", host.api.get("/v1/fleet").json["detail"]), ("host", "No RDMA ports"),
        ("tests", "No tests yet"), ("tests?peer=x", "No test matches"),
        ("sweeps", "No sweeps yet"), ("compare", "Two tests are needed"),
        ("tests?since=soon", host.api.get("/v1/tests", since="soon").json["detail"]),
        ("tests/none", host.api.get("/v1/tests/none").json["detail"]),
        ("sweeps/none", host.api.get("/v1/sweeps/none").json["detail"]),
        ("constructor", "No such page"), ("tests/%zz", "cannot be shown"),
    ]:
        browser.open(host, address)
        browser.see(text)
    host.stop()
    browser.visit(host, "host")
    browser.see("The daemon does not answer")
    host.start()
    browser.click("Try again")
    browser.see("No RDMA ports")
    host.stop()
    browser.see("This is how it was on")


def test_the_form_and_its_curl_start_the_same_test(browser, sim):
    first, second = sim()
    browser.open(first, "new-test")
    browser.enter(peer=second.address, size_bytes="4k, 64kk", duration_s="100ms",
                  direction="forward", labels="who=it's $HOME, rack=007")
    browser.click("Start the test")
    browser.see("64kk", "[role=alert]")
    assert browser.driver.switch_to.active_element.get_attribute("name") == "size_bytes"
    browser.enter(size_bytes="4k, 64k")
    command = browser.see('"4k, 64k"', "#curl")
    assert TOKEN not in command
    browser.driver.refresh()  # the address holds the form
    assert browser.see("curl", "#curl") == command

    by_curl = json.loads(subprocess.run(["sh", "-c", command], capture_output=True, check=True,
                                        env={"PATH": os.defpath, "TOKEN": TOKEN}).stdout)
    browser.click("Start the test")
    browser.see("✓ pass")
    by_form = first.api.get_test(browser.address.removeprefix("tests/"))
    for test in by_curl, by_form:
        assert test["verdict"] == "pass"
        assert [test["request"][name] for name in ("size_bytes", "duration_s", "labels")] == [
            [4096, 65536], 0.1, {"who": "it's $HOME", "rack": "007"}]

    browser.click("Run again…")
    browser.click("Start the test")
    browser.see("✓ pass")
    again = first.api.get_test(browser.address.removeprefix("tests/"))
    assert again["id"] != by_form["id"] and again["asked"] == by_form["asked"]


def test_a_running_test_is_charted_live_and_can_be_cancelled(browser, sim):
    first, second = sim(bits_per_s=80e6)
    second.nic.ports[0].send.set_rate(20e6)
    browser.open(first, "new-test")
    browser.enter(peer=second.address, size_bytes="8k", duration_s="5min\n")

    def shows(*rates):
        figures = [text for text in browser.texts(".tile strong") if text.endswith("Mb/s")]
        return [megabits(text) for text in figures] == pytest.approx(rates, rel=0.2)

    wait_until(lambda: min(points(browser, "forward"), points(browser, "reverse")) >= 3)
    wait_until(lambda: shows(80, 20))
    first.nic.ports[0].send.set_rate(40e6)
    wait_until(lambda: shows(40, 20))
    test_id = browser.address.removeprefix("tests/")
    assert first.api.get_test(test_id)["state"] == "running"
    browser.click("Cancel the test")
    browser.see("What was measured until then is kept")
    assert first.api.get_test(test_id)["state"] == "cancelled"
    wait_until(lambda: points(browser, "reverse") >= 3)


def test_a_live_chart_keeps_its_past_and_shows_no_stale_rate(browser, sim):
    first, second = sim(bits_per_s=20e6)
    test = first.api.start_test(second.address, size_bytes="8k", duration_s=300, interval_s=0.05)
    events = first.api.events(f"/v1/tests/{test['id']}/events")
    next(data for name, data in events if name == "interval" and data["start_s"] > 0.5)
    browser.open(first, f"tests/{test['id']}")
    browser.see("latest interval")
    browser.run("arguments[0].focus()", browser.find(".chart svg"))
    browser.press(Keys.HOME)
    browser.see("at 0 s", ".legend")
    first.freeze()  # unlike the peer's, its silence does not end the test under the page
    wait_until(lambda: browser.texts(".tile strong") == ["–", "–"])
    browser.see("no figure for", ".tile")
    first.thaw()


def test_a_live_page_outlasts_its_daemon(browser, sim):
    first, second = sim(bits_per_s=20e6)
    test = first.api.start_test(second.address, duration_s=300)
    browser.open(first, f"tests/{test['id']}")
    browser.see("started without interval_s")
    first.kill()
    browser.see("No connection")
    first.start()
    browser.see("Interrupted")


def test_a_result_shows_its_curve_checks_and_counters(browser, sim):
    first, second = sim(bits_per_s=80e6)
    second.nic.ports[0].send.set_rate(20e6)
    test = first.api.run_test(second.address, size_bytes=[1024, 4096, 16384], duration_s=0.2,
                              warmup_s=0.05, expect={"reverse": {"min_bits_per_s": 50e6}})
    browser.open(first, f"tests/{test['id']}")
    browser.see("✕ fail", ".heading")
    rows = browser.rows(card("Figures"))
    assert [row[0] for row in rows[::2]] == ["1 KiB", "4 KiB", "16 KiB"]
    assert [megabits(row[2]) for row in rows] == pytest.approx(
        [result[way]["bits_per_s"] / 1e6 for result in test["results"]
         for way in ("forward", "reverse")], rel=0.006)
    assert "under the floor of 50 Mbit/s" in browser.see("An expectation was missed", ".notice")
    given = [row for row in browser.rows(card("Checks")) if row[2] == "request"]
    assert [(row[0], row[5]) for row in given] == [("✕ fail", "50 Mb/s")] * 3
    assert "under the floor of 50 Mbit/s" in given[0][7]
    assert ["port_xmit_packets", *(f"+{test[side]['counters']['port_xmit_packets']:,}"
                                   for side in ("local", "remote"))] in browser.rows(
        card("Counter changes"))

    wait_until(lambda: points(browser, "forward") == points(browser, "reverse") == 3)
    browser.run("arguments[0].focus()", browser.find(".chart svg"))
    browser.press(Keys.ARROW_RIGHT, Keys.ARROW_RIGHT)
    legend = browser.see("at 4 KiB", ".legend")
    assert rows[2][2] in legend and rows[3][2] in legend


def test_a_latency_result_shows_where_its_samples_lie(browser, sim, fabric):
    first, second = sim()
    for source, target in (first, second), (second, first):
        fabric.path(source.nic.ports[0], target.nic.ports[0]).set_delay(0.002)
    test = first.api.pass_test(second.address, kind="latency", size_bytes=[8, 512], iterations=50)
    browser.open(first, f"tests/{test['id']}")
    browser.see("Latency distribution at 8 B")
    browser.enter(size="512")
    browser.driver.refresh()
    chart = card("Latency distribution at 512 B")
    browser.find(f"{chart} polyline")
    latency = test["results"][1]["forward"]["latency"]
    assert browser.texts(".tile strong")[0] == f"{latency['p50_ns'] / 1e6:.3g} ms"

    bins = browser.run("""
        const svg = document.querySelector(arguments[0] + ' svg');
        return Array.from({length: 48}, () => {
          svg.dispatchEvent(new KeyboardEvent('keydown', {key: 'ArrowRight'}));
          return svg.previousSibling.textContent;
        })""", chart)
    read = [re.search(r" ([\d.]+)%at ([\d.]+) (ms|µs|s)$", text).groups() for text in bins]
    assert sum(float(share) for share, _, _ in read) == pytest.approx(100, abs=1)
    totals = itertools.accumulate(float(share) for share, _, _ in read)
    _, middle, unit = next(point for point, total in zip(read, totals) if total >= 50)
    assert (float(middle), unit) == (pytest.approx(latency["p50_ns"] / 1e6, rel=0.25), "ms")


@pytest.mark.full
def test_a_loaded_result_shows_both_latencies_and_can_be_run_again(browser, sim):
    first, second = sim()
    test = first.api.run_test(second.address, kind="latency", iterations=200,
                              load={"traffic_class": 104})
    browser.open(first, f"tests/{test['id']}")
    browser.see("latency under load")
    assert re.search(r"Idle.*200.*Loaded.*200", browser.see("Idle", card("Figures")), re.S)
    assert "Mb/s" in browser.see("traffic class 104", card("Load"))
    browser.click("Run again…")
    assert re.search(r'"load": {\s*"traffic_class": 104\s*}', browser.see("The same with curl"))


def test_an_error_shows_its_hint_and_no_text_becomes_markup(browser, sim):
    first, second = sim()
    test = first.api.run_test(second.address, local={"device": MARKUP}, labels={"<b>": MARKUP})
    assert MARKUP in test["error"]["detail"]
    browser.open(first, f"tests/{test['id']}")
    assert MARKUP in browser.see(test["error"]["hint"].replace("`", ""), ".notice")
    for address in (f"tests/{test['id']}", "tests", "host",
                    f"compare?a={test['id']}&b={test['id']}"):
        browser.visit(first, address)
        browser.see(f"<b>={MARKUP}")
        assert browser.texts("main img") == []
    assert "TrustedHTML" in browser.run(
        "try { document.body.innerHTML = '<i>'; } catch (error) { return error.message; }")
    assert browser.complaints()


def test_the_history_filters_pages_and_compares(browser, sim):
    first, second = sim(bits_per_s=80e6)
    options = {"size_bytes": "8k", "duration_s": 0.3, "warmup_s": 0.05, "direction": "forward"}
    before = first.api.pass_test(second.address, labels={"cable": "old"}, **options)
    first.nic.ports[0].set_rate(20e6)
    after = first.api.pass_test(second.address, labels={"cable": "new"}, **options)
    for _ in range(50):
        first.api.run_test(second.address, local={"device": "absent"})

    browser.open(first, "tests")
    browser.see("Page 1")
    assert len(browser.rows()) == 50
    browser.click("Next page")
    browser.see("cable=old")
    assert len(browser.rows()) == 2
    browser.find("tbody a").click()
    browser.see("Figures")
    browser.driver.back()
    browser.see("Page 2")
    browser.enter(verdict="pass", label="cable=old\n")
    wait_until(lambda: len(browser.rows()) == 1)
    browser.driver.refresh()
    assert "cable=new" not in browser.see("cable=old", "tbody")
    browser.enter(label="cable\n")
    browser.see("cable=new", "tbody")
    for row in 2, 1:
        browser.find(f"tbody tr:nth-child({row}) input").click()
    browser.click("Compare")

    browser.see("Settings that differ")
    assert browser.address == f"compare?a={before['id']}&b={after['id']}"
    old, new = (test["results"][0]["forward"]["bits_per_s"] for test in (before, after))
    (*_, a, b, change), = browser.rows(card("Figures"))
    assert [megabits(a), megabits(b)] == pytest.approx([old / 1e6, new / 1e6], rel=0.006)
    assert change == f"−{100 - 100 * new / old:.1f}% worse"
    assert ["labels.cable", "old", "new"] in browser.rows(card("Settings that differ"))


def test_tests_from_opposite_ends_are_compared_by_hosts_and_the_older_first(browser, sim):
    first, second = (sim(1, bits_per_s=40e6, config=f"[daemon]\nhost_name = {name}\n")[0]
                     for name in ("ash", "elm"))
    second.nic.ports[0].send.set_rate(20e6)
    options = {"size_bytes": "8k", "duration_s": 0.2, "warmup_s": 0.05,
               "expect": {"min_link_ratio": 0}}
    older = first.api.pass_test(second.address, **options)
    newer = second.api.pass_test(first.address, **options)
    browser.open(first, f"compare?a={newer['id']}&b={older['id']}")
    browser.see("ash ⇄ elm", card("Older"))
    rows = browser.rows(card("Figures"))
    assert [row[1] for row in rows] == ["ash → elm", "elm → ash"]
    assert [megabits(text) * 1e6 for row in rows for text in row[3:5]] == pytest.approx(
        [test["results"][0][way]["bits_per_s"] for test, way in [
            (older, "forward"), (newer, "reverse"), (older, "reverse"), (newer, "forward")]],
        rel=0.006)

    there, back = (host.api.pass_test(peer.address, kind="ping")
                   for host, peer in ((first, second), (second, first)))
    browser.visit(first, f"compare?a={there['id']}&b={back['id']}")
    browser.see("ash → elm, then elm → ash", card("Figures"))
    assert ["%" in row[-1] for row in browser.rows(card("Figures"))] == [True, True]


def test_the_history_shows_warnings(browser, sim):
    first, second = sim()
    test = first.api.run_test(second.address, transport="uc", verb="write", duration_s=0.05)
    browser.open(first, "tests")
    browser.see(test["warnings"][0]["code"], "tbody")


def test_the_theme_follows_the_system_until_it_is_chosen(browser, daemon):
    def is_dark():
        colour = browser.run("return getComputedStyle(document.documentElement).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    browser.open(daemon(token=None), "host")
    browser.see("Ports")
    assert not is_dark()
    browser.prefer("dark")
    wait_until(is_dark)
    browser.find("#theme").click()
    browser.driver.refresh()
    browser.see("Dark", "#theme")
    assert not is_dark()


def test_a_test_can_be_started_with_the_keyboard_alone(browser, sim):
    first, second = sim()
    browser.visit(first)
    browser.see("Enter a token")
    browser.press(TOKEN, Keys.ENTER)
    browser.see("No fleet to watch")
    for _ in range(20):
        if browser.driver.switch_to.active_element.text == "New test":
            break
        browser.press(Keys.TAB)
    browser.press(Keys.ENTER)
    browser.see("The same with curl")
    assert browser.run("return [...document.querySelectorAll('input, select')]"
                       ".every((control) => control.labels.length)")
    browser.press(second.address, Keys.TAB, "ping", Keys.TAB, Keys.TAB, Keys.ENTER)
    assert "ping" in browser.see("✓ pass", ".heading")


def test_figures_are_written_in_their_units(browser, daemon):
    browser.open(daemon(token=None))
    for function, value, text in [
        ("rate", None, "–"), ("rate", 0, "0 b/s"), ("rate", 999.6e6, "1 Gb/s"),
        ("rate", 392.44e9, "392 Gb/s"), ("bytes", 1024, "1 KiB"), ("bytes", 1023, "1023 B"),
        ("nanoseconds", 1234, "1.23 µs"), ("seconds", 0.00108, "1.08 ms"),
    ]:
        assert text == browser.run("return import('/web/format.js').then("
                                   "(format) => format[arguments[0]](arguments[1]))",
                                   function, value)
