"""The dashboard's forms: running a test again, refusals, and text with commas."""

import json

import pytest

from harness import TOKEN
from harness.gpus import GpuHost
from harness.sub_path import under_sub_path

BRIEF = {"duration_s": 0.1, "warmup_s": 0, "size_bytes": "8k"}

# As an earlier version stored its tests.
FORGET_ASKED = """
    const json = Response.prototype.json;
    Response.prototype.json = async function () {
      return {...await json.call(this), asked: undefined};
    };"""


def form_body(browser):
    return json.loads(browser.see("-d ", "#curl").split("-d ")[1].strip("'"))


def started_test(browser, host):
    browser.click("Start the test")
    browser.see("Save JSON")
    return host.api.get_test(browser.address.removeprefix("tests/"))


@pytest.mark.parametrize("kept", [True, pytest.param(False, marks=pytest.mark.full)])
def test_run_again_starts_from_what_was_asked(browser, sim, kept):
    first, second = sim(ports=2)
    earlier = first.api.pass_test(second.address, rail=0, expect={"min_bits_per_s": 1},
                                  labels={"note": "a, b"}, **BRIEF)
    second.nic.ports[1].down()
    browser.open(first, f"tests/{earlier['id']}")
    browser.see("Run again")
    if not kept:
        browser.run(FORGET_ASKED)

    def again(**changes):
        browser.visit(first, f"new-test?like={earlier['id']}")
        body = form_body(browser)
        assert ("was not kept" in browser.see("New test")) != kept
        if kept:
            assert body == earlier["asked"] | {"interval_s": 0.2}
        assert not {"mtu", "batch", "timeout_s", "local", "remote"} & set(body)
        browser.enter(**changes)
        return started_test(browser, first)

    assert again(rail="1")["error"]["code"] == "port_down"
    if not kept:
        faster = again(**{"expect.min_bits_per_s": "1T"})
        assert (faster["verdict"], faster["request"]["labels"]) == ("fail", {"note": "a, b"})
        ping = again(kind="ping", duration_s="", size_bytes="", **{"expect.min_bits_per_s": ""})
        assert (ping["verdict"], ping["request"]["transport"]) == ("pass", "ud")
    browser.visit(first, f"new-test?like={earlier['id']}&memory=cuda")
    on_gpu = started_test(browser, first)
    assert (on_gpu["state"], on_gpu["request"]["local"]["memory"]) == ("failed", "cuda")


def test_a_refusal_is_beside_its_field_and_commas_are_read_as_meant(browser, sim):
    host, = sim(1)
    browser.open(host, f"new-test?peer={host.address}&size_bytes=1,024")

    def refusal_beside(name):
        browser.click("Start the test")
        shown = browser.find(f'[name="{name}"] + [role=alert]')
        assert browser.run("const box = arguments[0].getBoundingClientRect();"
                           "return box.top >= 0 && box.bottom <= innerHeight", shown)
        return shown.text

    assert "could mean 1024 or a list" in refusal_beside("size_bytes")
    for text, labels in [("note=left, top, rack=7", {"note": "left, top", "rack": "7"}),
                         ("spare, a=b=c", {"spare": "", "a": "b=c"}),
                         ('{"a": "x, y=z"}', {"a": "x, y=z"})]:
        browser.enter(labels=text)
        assert form_body(browser)["labels"] == labels
    browser.visit(host, f"new-test?peer={host.address}&expect.reverse.max_loss_ratio=much")
    browser.see("much", "#curl")
    assert "much" in refusal_beside("expect.reverse.max_loss_ratio")


def test_the_dashboard_works_under_a_proxys_sub_path(browser, sim):
    first, second = sim()
    with under_sub_path(first.address, "/rdma/node1") as url:
        browser.driver.get(f"{url}/#/new-test?peer={second.address}&duration_s=5min")
        browser.enter(token=TOKEN + "\n")
        browser.see(f"curl '{url}/v1/tests?wait=60'", "#curl")
        assert browser.run("return Object.keys(sessionStorage)") == ["rdma/node1/token"]
        browser.click("Start the test")
        browser.see("latest interval")
        browser.click("Cancel the test")
        browser.see("What was measured until then is kept")
        asked_for = browser.run("return performance.getEntriesByType('resource')"
                                ".map((entry) => entry.name)")
        assert [name for name in asked_for if not name.startswith(url + "/")] == []


@pytest.mark.full
def test_a_test_on_gpus_shows_them_and_runs_again_alike(fabric, daemon, tmp_path, browser):
    host = GpuHost(fabric, daemon, tmp_path)
    host.load_peermem()
    earlier = host.run(local={"memory": "rocm:1", "gpu_registration": "dmabuf"},
                       remote={"memory": "cuda:0f:00.0", "gpu_registration": "peermem"})
    browser.open(host.daemon, f"new-test?like={earlier['id']}")
    again = started_test(browser, host.daemon)
    assert [again[side]["gpu_registration"] for side in ("local", "remote")] == [
        "dmabuf", "peermem"]
    browser.see("cuda:0 Stand-in GPU (0000:0f:00.0)")
    browser.see("GPU registration")
