"""The rules that judge a test whose request gives no expectation, and what excuses a miss."""

import pytest

from harness.endings import run_to_ending, shared_ending, start_running
from harness.simnic import PortSpec

BRIEF = {"duration_s": 0.2, "warmup_s": 0.05}
LINK = 2.5e9


def unmet(test):
    return [(check["name"], check["direction"] or check["side"], check["verdict"], check["reason"])
            for check in test["checks"] if check["verdict"] != "pass"]


def check_of(test, name, direction="forward"):
    (check,) = (check for check in test["checks"]
                if (check["name"], check["direction"]) == (name, direction))
    return check


def intervals_of(daemon, test_id):
    events = daemon.api.events(f"/v1/tests/{test_id}/events")
    return (data for name, data in events if name == "interval")


@pytest.fixture
def tenth(sim):
    """Hardware that carries a tenth of its link rate."""
    return sim(ports=[PortSpec(link_gbps=LINK / 1e9)], bits_per_s=LINK / 10)


def test_a_tenth_of_the_link_rate_fails(tenth):
    test = run_to_ending(*tenth, **BRIEF)
    assert (test["state"], test["verdict"]) == ("completed", "fail")
    assert unmet(test) == [("min_link_ratio", way, "fail", None) for way in ("forward", "reverse")]
    check = check_of(test, "min_link_ratio")
    assert (check["default"], check["limit"]) == (True, 0.5)
    assert check["measured"] == pytest.approx(test["results"][0]["forward"]["bits_per_s"] / LINK)
    assert "under the floor of 1.25 Gbit/s" in check["detail"]


def test_a_request_that_holds_a_test_back_or_has_its_own_floor_is_not_held_to_the_link(tenth):
    first, second = tenth
    brief = {"duration_s": 0.06, "warmup_s": 0}
    for fields in ({"size_bytes": 4096}, {"depth": 2}, {"rate_limit_bits_per_s": 1e8},
                   {"verify": True}, {"expect": {"min_link_ratio": 0}},
                   {"expect": {"min_bits_per_s": 1e6}}, {"duration_s": None, "iterations": 20}):
        test = first.api.pass_test(second.address, **brief | fields)
        assert "min_link_ratio" not in [check["name"] for check in test["checks"]], fields
    first.api.pass_test(first.address, **brief)


def test_two_ports_of_a_card_need_only_their_share_of_its_pcie_link(sim):
    card = [PortSpec(link_gbps=LINK / 1e9, pci=f"0000:10:00.{function}") for function in (0, 1)]
    first, second = sim(ports=card)
    assert check_of(run_to_ending(first, second, **BRIEF), "min_link_ratio")["limit"] == 0.5
    for port in second.nic.ports:
        port.set_pcie(width=1, gt_per_s=5.0)
    limit = check_of(run_to_ending(first, second, **BRIEF), "min_link_ratio")["limit"]
    assert limit == pytest.approx(0.5 * 4e9 / (2 * LINK))


def test_virtual_functions_need_only_their_share_of_the_wire(sim):
    first, second = sim(ports=[PortSpec(link_gbps=LINK / 1e9)] * 4)
    for port in second.nic.ports:
        (port.sysfs / "sys_image_guid").write_text("0200:5100:0000:0001\n")
        (port.sysfs / "device/physfn").touch()
    assert check_of(run_to_ending(first, second, **BRIEF), "min_link_ratio")["limit"] == 0.125


def test_a_stream_fails_by_its_loss_and_the_warning_leads_with_the_worse_direction(sim):
    first, second = sim()
    first.nic.ports[0].send.set_loss(0.02)
    second.nic.ports[0].send.set_loss(0.3)
    test = run_to_ending(first, second, transport="ud", iterations=1000, warmup_s=0)
    assert unmet(test) == [("max_loss_ratio", way, "fail", None) for way in ("forward", "reverse")]
    assert test["verdict"] == "fail"
    (warning,) = (warning["detail"] for warning in test["warnings"] if warning["code"] == "loss")
    flows = test["results"][0]
    assert warning == "; ".join(
        f"{flows[way]['lost']} of 1000 {way} messages of 4096 bytes were lost"
        for way in ("reverse", "forward"))


def test_a_ping_fails_by_its_loss_even_when_that_makes_it_run_out_of_time(sim):
    first, second = sim()
    clean = check_of(first.api.pass_test(second.address, kind="ping"), "max_loss_ratio")
    assert (clean["limit"], clean["measured"]) == (1 / 32, 0)
    second.nic.ports[0].send.set_loss(0.3)
    test = run_to_ending(first, second, kind="ping", iterations=1000, timeout_s=1.5)
    assert (test["error"]["code"], test["verdict"]) == ("timeout", "fail")
    assert unmet(test) == [("max_loss_ratio", "forward", "fail", None)]


def test_a_probe_fails_by_its_loss(sim):
    first, second = sim()
    second.nic.ports[0].send.set_loss(0.3)
    text = first.api.get("/probe", target=second.address).text
    assert "\nprobe_success 0\n" in text and "\nrdmabench_probe_rdma_failed 1\n" in text


def test_a_collapse_fails_a_test_whose_mean_meets_the_floor(sim):
    first, second = sim()
    lane = first.nic.ports[0].send
    test_id = start_running(first, second, duration_s=4, direction="forward",
                            expect={"min_bits_per_s": 60e6})
    intervals = intervals_of(first, test_id)
    began = next(intervals)["start_s"]
    lane.set_rate(5e6)
    next(interval for interval in intervals if interval["start_s"] > began + 1.7)
    lane.set_rate(200e6)
    test = shared_ending(first, second, test_id)
    assert unmet(test) == [("min_worst_second_ratio", "forward", "fail", None)]
    assert test["results"][0]["forward"]["worst_second_bits_per_s"] < 15e6


def test_the_worst_second_of_a_steady_test_is_its_mean(sim):
    first, second = sim()
    test = first.api.pass_test(second.address, duration_s=1.5, qps=2, threads=2)
    for way in ("forward", "reverse"):
        flow = test["results"][0][way]
        assert 0.7 * flow["bits_per_s"] < flow["worst_second_bits_per_s"] <= flow["bits_per_s"]
    brief = first.api.pass_test(second.address, **BRIEF)
    assert brief["results"][0]["forward"]["worst_second_bits_per_s"] is None


def test_a_miss_that_a_stopped_daemon_accounts_for_is_inconclusive(sim):
    first, second = sim()
    # A worker that spins waits so long for a busy machine's CPU that this would be named instead.
    test_id = start_running(first, second, duration_s=2, verb="send", completion="event",
                            direction="forward", expect={"min_bits_per_s": 150e6})
    intervals = intervals_of(first, test_id)
    began = next(intervals)["start_s"]
    second.freeze()
    next(interval for interval in intervals if interval["start_s"] > began + 1)
    second.thaw()
    test = shared_ending(first, second, test_id)
    assert test["verdict"] == "inconclusive"
    assert ("min_bits_per_s", "forward", "inconclusive", "daemon_paused") in unmet(test)
    assert test["results"][0]["forward"]["disturbance"]["side"] == "remote"


def test_a_link_that_went_down_unnoticed_fails_by_its_counter(sim):
    first, second = sim()
    test_id = start_running(first, second, duration_s=1)
    second.nic.ports[0].add_to_counter("link_downed", 1)
    test = shared_ending(first, second, test_id)
    assert (test["verdict"], unmet(test)) == (
        "fail", [("max_counter_delta", "remote", "fail", None)])
