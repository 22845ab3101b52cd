"""A sweep that was cut short keeps what it had and can be resumed, and a repeat misses nothing."""

from collections import Counter

import pytest

from harness import wait_until
from harness.simnic import PortSpec
from harness.sweeps import (BRIEF, LENIENT, PING, UNTIMED_PINGS, addresses, finish, hosts_of,
                            named, start_sweep, sweep_of, wait_for_round, warnings_of)

RATE = 20e6


def id_of(path):
    return path.split("/")[-1]


def counts_of(part):
    return part["links"], part["passed"], part["failed"], part["inconclusive"]


def rows_of(host, path):
    page = host.api.get(f"{path}/links", limit=10000).expect(200)
    return [link for link in page["links"] if not link["retest"]]


def untested_of(sweep):
    return [warning["detail"] for warning in sweep["warnings"] if warning["code"] == "untested"]


def test_a_cancelled_sweep_counts_all_that_it_left(sim):
    hosts = sim(4, ports=2, bits_per_s=RATE)
    path = start_sweep(hosts[0], hosts, test=BRIEF, expect=LENIENT, repeat=125)
    wait_for_round(hosts[0], path, 2)
    sweep = hosts[0].api.post(f"{path}/cancel", wait=60).expect(200)
    passed = sum(link["verdict"] == "pass" for link in rows_of(hosts[0], path))
    assert passed >= 8
    assert counts_of(sweep["summary"]) == (3000, passed, 0, 3000 - passed)
    assert [rail["links"] for rail in sweep["summary"]["rails"]] == [1500, 1500]
    assert untested_of(sweep) == [f"{3000 - passed} links went untested: cancelled."]


def test_a_killed_sweep_keeps_its_summary_and_is_resumed_to_a_verdict(sim, daemon):
    *hosts, outsider = sim(5, bits_per_s=RATE)
    coordinator = daemon()
    api = coordinator.api
    hosts[1].nic.ports[0].receive.set_rate(RATE / 5)
    # The sweep cannot end while this holds a port.
    obstacle = hosts[3].api.start_test(outsider.address, duration_s=3600)
    wait_until(lambda: hosts[3].api.get_test(obstacle["id"])["state"] == "running")
    path = start_sweep(coordinator, hosts, test=BRIEF, expect=LENIENT, repeat=2,
                       start_timeout_s=600)
    wait_until(lambda: [sweep for sweep in api.get("/v1/sweeps").json["sweeps"]
                        if sweep["summary"] and sweep["summary"]["passed"] == 12])
    before = rows_of(coordinator, path)
    coordinator.kill()
    sweep = coordinator.start().api.get(path).expect(200)
    assert (sweep["error"]["code"], sweep["progress"]["links"]) == ("interrupted", 24)
    assert counts_of(sweep["summary"]) == (24, 12, 0, 12)
    assert sweep["summary"]["rails"][0]["median"] > 0
    assert untested_of(sweep) == ["12 links went untested: interrupted."]
    assert "not_compared" in warnings_of(sweep)
    assert api.get(f"{path}/matrix").expect(200)["verdicts"][0].startswith("-pp")

    hosts[3].api.cancel_test(obstacle["id"])
    resumed = api.run_sweep(resume=sweep["id"])
    assert (resumed["request"]["resume"], resumed["asked"]) == (
        sweep["id"], {"resume": sweep["id"]})
    assert named(resumed) == [("port", "receive", "below_median", (hosts[1].address, "sim0"))]
    assert counts_of(resumed["summary"]) == (24, 18, 6, 0)
    after = rows_of(coordinator, f"/v1/sweeps/{resumed['id']}")
    assert set(Counter(map(hosts_of, after)).values()) == {2}
    assert [(link["test_id"], link["bits_per_s"]) for link in after[:len(before)]] == [
        (link["test_id"], link["bits_per_s"]) for link in before]


def test_resuming_forgives_no_failure_and_needs_no_host_that_is_through(sim):
    hosts = sim(4)
    api = hosts[0].api
    hosts[3].stop()
    hosts[1].nic.ports[0].set_loss(1)
    first = sweep_of(hosts, test=PING, lost_host_timeout_s=0, max_retest_rounds=0,
                     pattern="pairs", hosts=None, expect={"min_ratio_to_median": 0},
                     pairs=[[hosts[0].address, host.address] for host in hosts[1:]])
    assert counts_of(first["summary"]) == (3, 1, 1, 1)
    hosts[1].nic.ports[0].set_loss(0)
    hosts[2].stop()
    hosts[3].start()
    second = api.run_sweep(resume=first["id"])
    assert (second["verdict"], counts_of(second["summary"])) == ("fail", (3, 2, 1, 0))

    repeat = api.run_sweep(failed_links_of=second["id"])
    assert (repeat["verdict"], counts_of(repeat["summary"])) == ("pass", (1, 1, 0, 0))
    assert repeat["request"]["resume"] is None
    again = api.run_sweep(resume=repeat["id"])
    assert (again["links"], again["request"]["failed_links_of"]) == (repeat["links"], second["id"])


@pytest.mark.full
def test_a_sweep_whose_passed_links_were_dropped_is_resumed_from_its_map(sim):
    hosts = sim(4, config="[history]\nmax_bytes = 150KiB")
    coordinator = hosts[0]
    hosts[3].stop()
    first = sweep_of(hosts, test=PING, repeat=50, lost_host_timeout_s=0)
    coordinator.config_file.write_text("[history]\nmax_bytes = 150KiB\nhold_s = 0")
    coordinator.reload()
    wait_until(lambda: f"of sweep {first['id']}, it dropped the rows" in coordinator.log())
    coordinator.config_file.write_text("")
    coordinator.restart()
    hosts[3].start()
    resumed = coordinator.api.run_sweep(resume=first["id"])
    assert counts_of(resumed["summary"]) == (300, 300, 0, 0)
    taken = [link for link in resumed["links"] if link["round"] == 0]
    assert len(taken) == 150 and all(link["p50_ns"] and not link["bits_per_s"] for link in taken)


def test_what_cannot_be_resumed(sim):
    hosts = sim(2, bits_per_s=RATE)
    api = hosts[0].api
    path = start_sweep(hosts[0], hosts, test={"duration_s": 3600})
    assert "still running" in api.run_sweep(resume=id_of(path))["error"]["detail"]
    assert api.run_sweep(resume="none")["error"]["code"] == "not_found"
    for field in ({"hosts": "a,b"}, {"repeat": 2}, {"failed_links_of": "x"}, {"dry_run": True}):
        problem = api.post("/v1/sweeps", {"resume": id_of(path), **field}).expect(400)
        assert problem["pointer"] == f"/{next(iter(field))}"
    api.post(f"{path}/cancel")
    assert counts_of(finish(hosts[0], path)["summary"]) == (2, 0, 0, 2)


def test_a_repeat_covers_a_port_that_was_named_without_a_link(sim):
    hosts = sim(5)
    api = hosts[0].api
    hosts[2].nic.ports[0].set_mtu(1024)
    sweep = sweep_of(hosts, test=PING)
    assert (named(sweep), sweep["summary"]["failed"]) == (
        [("port", "both", "low_mtu", (hosts[2].address, "sim0"))], 0)
    hosts[2].nic.ports[0].set_mtu(4096)
    repeat = api.run_sweep(failed_links_of=sweep["id"])
    assert (repeat["verdict"], warnings_of(repeat)) == ("pass", ["repeat"])
    assert sweep["id"] in repeat["warnings"][0]["detail"]
    assert len({hosts_of(link) for link in repeat["links"]}) == 3
    assert all(hosts[2].address in hosts_of(link) for link in repeat["links"])


def test_a_repeat_covers_a_host_that_had_too_few_ports(sim):
    hosts = sim(3, ports=2)
    api = hosts[0].api
    hosts[2].nic.ports[1].down()
    sweep = sweep_of(hosts, test=PING, rails=["0"], expect={"active_ports": 2})
    assert [suspect["reason"] for suspect in sweep["suspects"]] == ["too_few_ports"]
    hosts[2].stop()
    repeat = api.run_sweep(failed_links_of=sweep["id"], lost_host_timeout_s=0)
    assert counts_of(repeat["summary"]) == (2, 0, 0, 2)
    resumed = api.run_sweep(resume=sweep["id"], lost_host_timeout_s=0)
    assert resumed["verdict"] == "inconclusive" and hosts[2].address in untested_of(resumed)[0]
    hosts[2].nic.ports[1].up()
    hosts[2].start()
    repeat = api.run_sweep(failed_links_of=sweep["id"])
    assert (repeat["verdict"], counts_of(repeat["summary"])) == ("pass", (2, 2, 0, 0))


def test_a_failure_that_retests_confirmed_outlasts_every_resume(sim, daemon):
    hosts = sim(5)
    api = daemon().api
    hosts[2].nic.ports[0].send.set_delay(0.1)
    first = api.run_sweep(hosts=addresses(hosts), test=PING | {"iterations": 4})
    assert named(first) == [("port", "both", "below_median", (hosts[2].address, "sim0"))], first
    hosts[2].nic.ports[0].send.set_delay(0)
    for host in hosts:
        host.stop()
    refused = api.run_sweep(resume=first["id"], lost_host_timeout_s=0)
    assert refused["error"]["code"] == "no_device" and "rail 0" in refused["error"]["detail"]
    for host in hosts:
        host.start()
    resumed = api.run_sweep(resume=refused["id"])
    assert (resumed["verdict"], resumed["summary"]["failed"]) == ("fail", 4)


def test_damage_and_flaps_outlast_the_coordinators_crash(sim, daemon):
    hosts = sim(4, bits_per_s=RATE)
    coordinator = daemon()
    path = start_sweep(coordinator, hosts, test=BRIEF, expect=LENIENT, repeat=1000)

    def both_are_named():
        hosts[1].nic.ports[0].add_to_counter("symbol_error", 1)
        hosts[2].nic.ports[0].add_to_counter("link_downed", 1)
        summary = coordinator.api.get("/v1/sweeps").json["sweeps"][0]["summary"]
        return summary and summary["suspects"] == 2
    wait_until(both_are_named)
    coordinator.kill()
    suspects = [("port", "both", "damage_counters", (hosts[1].address, "sim0")),
                ("port", "both", "link_flap", (hosts[2].address, "sim0"))]
    for _ in range(2):
        assert named(coordinator.start().api.get(path).json) == suspects
        path = start_sweep(coordinator, [], hosts=None, resume=id_of(path))
        wait_until(lambda: coordinator.api.get("/v1/sweeps").json["sweeps"][0]["started_at"])
        coordinator.kill()


@pytest.mark.parametrize("given", [{}, {"qps": 1}])
def test_what_is_run_later_gets_the_same_queue_pairs(sim, given):
    hosts = sim(3, ports=[PortSpec(link_gbps=800)])
    api = hosts[0].api

    def qps_of(sweep):
        tests = api.get("/v1/tests", label=f"sweep={sweep['id']}").json["tests"]
        return {api.get_test(test["id"])["request"]["qps"] for test in tests}
    hosts[2].stop()
    first = sweep_of(hosts, test={"duration_s": 0.2, "warmup_s": 0.05,
                                  "expect": {"min_link_ratio": 0}} | given,
                     lost_host_timeout_s=0, max_retest_rounds=0)
    second = api.run_sweep(resume=first["id"])
    hosts[2].start()
    assert (qps_of(first) == {1}) == bool(given)
    for later in ("resume", "failed_links_of"):
        assert qps_of(api.run_sweep(**{later: second["id"]})) == qps_of(first)


@pytest.mark.parametrize("ending", ["cancel", "kill"])
def test_a_flap_between_tests_outlasts_the_sweep_being_cut_short(sim, daemon, ending):
    *hosts, outsider = sim(4, bits_per_s=RATE)
    coordinator = daemon()
    # The second round cannot end while this holds a port.
    obstacle = hosts[2].api.start_test(outsider.address, duration_s=3600)
    wait_until(lambda: hosts[2].api.get_test(obstacle["id"])["state"] == "running")
    path = start_sweep(coordinator, [], hosts=None, test=BRIEF, expect=LENIENT, start_timeout_s=600,
                       pairs=[addresses(hosts[:2]), addresses(hosts[1:])])
    wait_for_round(coordinator, path, 2)
    wait_until(lambda: coordinator.api.get("/v1/sweeps").json["sweeps"][0]["started_at"])
    hosts[0].nic.ports[0].add_to_counter("link_downed", 1)
    if ending == "kill":
        coordinator.kill()
        coordinator.start()
    else:
        coordinator.api.post(f"{path}/cancel", wait=60).expect(200)
    hosts[2].api.cancel_test(obstacle["id"])
    resumed = coordinator.api.run_sweep(resume=id_of(path))
    assert named(resumed) == [("port", "both", "link_flap", (hosts[0].address, "sim0"))]
    assert resumed["suspects"][0]["evidence"]["flaps"] == 1

    # That sweep was completed, so what happens after it is not held against a port.
    hosts[1].nic.ports[0].add_to_counter("link_downed", 1)
    assert named(coordinator.api.run_sweep(resume=resumed["id"])) == named(resumed)


def test_a_repeat_that_lacked_a_rail_must_be_resumed_before_it_is_repeated(sim):
    hosts = sim(3, ports=2)
    api = hosts[0].api
    hosts[1].nic.ports[1].set_mtu(1024)
    first = sweep_of(hosts, **UNTIMED_PINGS)
    for host in hosts:
        host.nic.ports[1].down()
    repeat = api.run_sweep(failed_links_of=first["id"])
    assert repeat["verdict"] == "inconclusive" and "rails that are gone" in untested_of(repeat)[0]
    for host in hosts:
        host.nic.ports[1].up()
    hosts[1].nic.ports[1].set_mtu(4096)
    again = api.run_sweep(failed_links_of=repeat["id"])
    assert again["error"] and "resume" in again["error"]["hint"]
    resumed = api.run_sweep(resume=repeat["id"])
    assert (resumed["verdict"], counts_of(resumed["summary"])) == ("pass", (2, 2, 0, 0))
    assert api.run_sweep(failed_links_of=resumed["id"])["error"] is None
