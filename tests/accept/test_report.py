"""The HTML report and the JUnit file: of made-up acceptances, and of real ones through the API."""

import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from harness import wait_until
from harness.acceptances import stage, start_acceptance
from harness.contract import validate
from harness.made_up_acceptance import blame, cut_short, flap, healthy, render, slow_sender

HOSTILE = "</td></title><script>x</script>\"'&amp;]]><!--%s%n\x1b\r\u202e\uffff"
SHOWN = "</td></title><script>x</script>\"'&amp;]]><!--%s%n\\u001b\\u000d\\u202e\\uffff"


class Page(HTMLParser):
    """`tags` in order, and `text` by the id of the section, with | between cells."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self._parts, self._section = [], set(), {}, "head"
        self.feed(html)
        self.text = {name: "".join(parts) for name, parts in self._parts.items()}

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)
        if tag == "section":
            self._section = dict(attributes)["id"]
        self.handle_data({"td": "|", "th": "|", "tr": "\n", "br": " "}.get(tag, ""))

    def handle_data(self, data):
        self._parts.setdefault(self._section, []).append(data)


def results(xml):
    """Each test case's failure, error or skipped element, or None. The totals must agree."""
    (suite,) = ElementTree.fromstring(xml)
    cases = {case.get("name"): case.find("*") for case in suite.iter("testcase")}
    assert int(suite.get("tests")) == len(cases)
    for total, tag in ("failures", "failure"), ("errors", "error"), ("skipped", "skipped"):
        assert int(suite.get(total)) == len(list(suite.iter(tag)))
    return cases


def not_green(acceptance):
    return {name: result.tag for name, result in results(render(acceptance, "junit")).items()
            if result is not None and result.tag != "skipped"}


def failing(hosts=4, rails=2):
    acceptance = healthy(hosts, rails)
    slow_sender(acceptance, 2, 1)
    flap(acceptance, 3, 0, period=60)
    return acceptance


def test_a_failure_reads_from_the_verdict_down_to_the_ports():
    acceptance = failing()
    validate(acceptance, "acceptance.schema.json")
    text = Page(render(acceptance)).text
    assert list(text) == ["head", "verdict", "suspects", "stages", "limits", "run", "maps",
                          "timeline", "counters", "ports"]
    assert text["verdict"].startswith("✕ failNot accepted. The tests name 2 suspects.")
    assert "Port gpu0003 mlx5_1:1, sending: below median" in text["suspects"]
    assert re.findall(r"GUID (\S+) · PCI (\S+) · firmware 28.39.1002", text["suspects"]) == [
        ("a088:c203:0002:0001", "0000:38:00.0"), ("a088:c203:0003:0000", "0000:18:00.0")]
    assert "each direction at least 90% of the link's payload rate" in text["limits"]
    assert "|Ended|2026-03-14 17:06:40 UTC" in text["run"]
    assert "6.8.0-52-generic on 4 hosts" in text["run"]
    assert ("|2026-03-14 13:06:00 UTC|✕ fail|8|1|18,211|0|gpu0004 mlx5_0:1: link flapped"
            in text["timeline"])
    assert re.findall(r"gpu0004 mlx5_0:1\|(.*)", text["counters"]) == [
        "link_downed|flaps|2|3|+1", "symbol_error|damage|0|18,211|+18,211"]
    assert ("|mlx5_1:1|1|✕ fail|a088:c203:0002:0001|0000:38:00.0|28.39.1002|400|4,096|"
            "32 ×8 of 32 ×16|196|" in text["ports"])


def test_a_slow_sender_is_a_dark_row_of_crosses():
    html = render(failing())
    assert re.findall(r'class=s3 d="(M\d \d[^"]+)', html) == ["M0 2.5h2M3 2.5h1"]
    (marks,) = re.findall(r'class="mark[^>]* d="([^"]+)', html)
    assert re.findall(r"M(\d)\.\d (\d)", marks) == [("0", "2"), ("1", "2"), ("3", "2")]


def test_a_limit_that_no_rail_was_held_to_is_not_claimed():
    acceptance = healthy(2, 1)
    acceptance["rails"][0]["floor_bits_per_s"] = None
    limits = Page(render(acceptance)).text["limits"]
    assert "payload rate" not in limits and "no limit was applied" in limits


def test_junit_fails_the_verdict_the_stages_and_the_ports_at_fault():
    assert not_green(healthy(4, 2)) == {}
    assert not_green(failing()) == dict.fromkeys(
        ["verdict", "bandwidth", "burn_in", "gpu0003 mlx5_1:1", "gpu0004 mlx5_0:1"], "failure")
    cases = results(render(failing(), "junit"))
    for name in "bandwidth", "gpu0003 mlx5_1:1":
        assert "It sends at 196 Gbit/s" in cases[name].text and "flapped" not in cases[name].text


@pytest.mark.parametrize("state, heading, why", [
    ("running", "not finished", "This is not a verdict. The run was 40% done"),
    ("cancelled", "cancelled", "The run was stopped before its end"),
    ("failed", "? inconclusive", "The run broke off before its end")])
def test_a_run_that_did_not_end_accepts_nothing(state, heading, why):
    acceptance = healthy(2, 1)
    cut_short(acceptance, state, "latency")
    text = Page(render(acceptance)).text
    assert text["verdict"].startswith(heading) and why in text["verdict"]
    assert "did not run: Verified payloads, All-to-all, Burn-in." in text["verdict"]
    assert "does not clear any" in text["suspects"]
    assert "No port's counters were read" in text["counters"]
    assert "✓" not in text["ports"]
    assert not_green(acceptance) == dict.fromkeys(
        ["verdict", "latency", "verify", "all_to_all", "burn_in", "gpu0001 mlx5_0:1",
         "gpu0002 mlx5_0:1"], "error")


def test_an_inconclusive_run_is_not_green_and_a_skipped_stage_is_declared():
    acceptance = healthy(2, 1)
    stage(acceptance, "burn_in").update(state="skipped", verdict=None)
    assert not_green(acceptance) == {}
    assert "did not run: Burn-in." in Page(render(acceptance)).text["verdict"]
    acceptance["verdict"] = stage(acceptance, "latency")["verdict"] = "inconclusive"
    assert not_green(acceptance) == {"verdict": "error", "latency": "error"}


@pytest.mark.parametrize("members, name, blamed", [
    ({"scope": "host"}, "Host gpu0001", 2),
    ({"scope": "rail"}, "Rail 0", 0),
    ({"scope": "switch", "switches": ["spine2"]}, "Switch spine2", 0),
    ({"scope": "uplink", "direction": "send",
      "uplinks": [{"from": "leaf1", "from_port": "swp9", "to": None, "to_port": None}]},
     "Uplink leaf1 port swp9 to an unknown switch", 0),
    ({"scope": "group", "group": {"from": list("abcdef"), "to": ["z"]}},
     "Links from a, b, c, d, 2 more to z", 0)])
def test_a_port_that_only_met_a_fault_is_not_given_as_the_part(members, name, blamed):
    acceptance = healthy(2, 2)
    blame(acceptance, 0, 0, "ping", "loss", "It loses packets.")
    acceptance["suspects"][0].update(members)
    suspects = Page(render(acceptance)).text["suspects"]
    assert f"1. {name}: loss" in suspects
    assert suspects.count("GUID") == blamed


def with_suffix(value, suffix, key=""):
    """On every string that is free text."""
    if isinstance(value, dict):
        return {name: with_suffix(member, suffix, name) for name, member in value.items()}
    if isinstance(value, list):
        return [with_suffix(member, suffix, key) for member in value]
    fixed = key in ("state", "verdict", "verdicts", "scope", "metric", "direction", "kind", "at")
    return value + suffix if isinstance(value, str) and not fixed and "_at" not in key else value


def test_every_string_stays_text():
    plain, hostile = (with_suffix({**failing(), "labels": {text: ""}}, text)
                      for text in ("x", HOSTILE))
    page = Page(render(hostile))
    assert page.tags == Page(render(plain)).tags
    assert f"{SHOWN}: {SHOWN}" in page.text["head"]
    for section in "suspects", "maps", "timeline", "counters", "ports":
        assert f"gpu0004{SHOWN}" in page.text[section]
    assert f"|28.39.1002{SHOWN}|" in page.text["ports"]

    xml = render(hostile, "junit")
    assert f"firmware 28.39.1002{SHOWN}" in results(xml)[f"gpu0003{SHOWN} mlx5_1{SHOWN}:1"].text
    assert {"name": f"label.{SHOWN}", "value": SHOWN} in [
        each.attrib for each in ElementTree.fromstring(xml).iter("property")]


def test_the_page_needs_nothing_but_itself():
    html = render(failing())
    page = Page(html)
    assert not {"script", "link", "img", "iframe", "object"} & set(page.tags)
    assert not [name for name in page.attributes if re.match("on|src|href|xlink", name)]
    assert not re.search(r"url\(|@import|//", html)


@pytest.mark.full
def test_the_largest_fleet_has_every_port_in_a_file_that_can_be_mailed():
    acceptance = failing(1024, 8)
    for host in range(4, 204):
        blame(acceptance, host, 5, "ping", "loss", "It loses packets.")["counters"] = [
            {"name": "packet_seq_err", "kind": "loss", "before": 0, "after": host}]
    html = render(acceptance)
    assert len(html.encode()) < 2e6
    printed, folded = html.split("<details>")
    assert len(set(re.findall(r"a088:c203:\w+:\w+", folded))) == 8192
    text = Page(printed).text
    assert text["suspects"].count("It loses packets.") == 200
    assert "gpu0993 to gpu1024" in text["maps"]
    assert re.findall(r"\+([\d,]+)", text["counters"])[:4] == ["1", "18,211", "203", "202"]
    assert "the first 100 of 202" in text["counters"]
    assert "a088:c203:0002:0001" in text["ports"] and text["ports"].count("\n|mlx5") < 640
    assert len(results(render(acceptance, "junit"))) == 8 + 8192


def test_the_daemon_renders_one_that_is_live_and_one_that_is_stored(sim):
    hosts = sim(3, bits_per_s=10e6)
    hosts[2].nic.ports[0].set_firmware('<b>"1"&\x1b')
    api = hosts[0].api
    path = start_acceptance(hosts, burn_in_s="1h", labels={"rack": "<i>r12</i>"})
    wait_until(lambda: api.get(path).json["suspects"], 60)
    assert "This is not a verdict" in api.get(f"{path}/report").text
    assert results(api.get(f"{path}/junit").body)["verdict"].get("type") == "not finished"

    acceptance = api.post(f"{path}/cancel", wait=60).expect(200)
    hosts[0].restart()
    reply = hosts[0].api.get(f"{path}/report")
    assert reply.text == render(acceptance)
    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
    text = Page(reply.text).text
    assert "rack: <i>r12</i>" in text["head"]
    assert f"{hosts[2].address} sim0:1: odd firmware" in text["suspects"]
    assert '|<b>"1"&\\u001b|' in text["ports"]
    assert results(hosts[0].api.get(f"{path}/junit").body)["inventory"].tag == "failure"
    for form in "report", "junit":
        assert hosts[0].api.with_token(None).get(f"{path}/{form}").status == 401
        assert hosts[0].api.get(f"/v1/acceptances/unknown/{form}").status == 404
