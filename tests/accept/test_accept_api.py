"""Acceptances as a resource: refusals, access, cancelling, restarts and the history."""

import json

import pytest

from harness.acceptances import (
    RATE, acceptance_of, port_states, stage, start_acceptance, wait_for_stage)
from harness.sweeps import addresses
from harness.waiting import wait_until

PATH = "/v1/acceptances"


def test_what_cannot_work_is_refused_at_its_field(daemon, tmp_path):
    (tmp_path / "read").write_text("a-token-that-only-reads")
    host = daemon(config=f"[access]\nread_token_file = {tmp_path}/read\n")
    reader = host.api.with_token("a-token-that-only-reads")
    pair = {"hosts": [host.address, f"localhost:{host.port}"], "dry_run": True}
    for fields, pointer, words in [
            ({"hosts": None}, "/hosts", "required"),
            ({"hosts": host.address}, "/hosts", "a link needs two"),
            ({"hosts": "127.0.0.1:[20000-21024]"}, "/hosts", "the limit is 1024"),
            ({"burn_in_s": "31d"}, "/burn_in_s", "31d"),
            ({"limits": {"min_link_ratio": 90}}, "/limits/min_link_ratio", "90"),
            ({"limits": {"link_bits_per_s": 400}}, "/limits/link_bits_per_s", "400"),
            ({"limits": {"mtu": 1500}}, "/limits/mtu", "RDMA MTU"),
            ({"limits": {"max_drop_ratio": 0.1}}, "/limits/max_drop_ratio", "needs a baseline"),
            ({"test": {"duration_s": 1}}, "/test", "traffic_class"),
            ({"test": {"traffic_class": 256}}, "/test/traffic_class", "256"),
            ({"test": 5}, "/test", "object"),
            ({"topology": 5}, "/topology", "text"),
            ({"baseline": {"id": "x", "stages": 7}}, "/baseline", "measured bandwidth"),
            ({"baseline": [1]}, "/baseline", "measured bandwidth")]:
        problem = host.api.post(PATH, pair | fields).expect(400)
        assert (problem["pointer"], words in problem["detail"]) == (pointer, True), problem
    assert host.api.with_token(None).post(PATH, pair).status == 401
    assert reader.post(PATH, pair).status == reader.post(f"{PATH}/0123/cancel").status == 403
    assert reader.get(PATH).json == {"acceptances": [], "next_cursor": None}
    assert "no acceptance" in host.api.get(f"{PATH}/0123").expect(404)["detail"]

    alone = host.api.run_acceptance(**pair)
    assert (alone["state"], alone["verdict"]) == ("failed", "inconclusive")
    assert "Fewer than two hosts" in alone["error"]["detail"]
    assert host.api.run_acceptance(**pair, baseline="0123")["error"]["code"] == "not_found"


def test_cancelling_and_restarts_end_it_and_the_history_keeps_it(sim):
    hosts = sim(2, bits_per_s=RATE)
    api = hosts[0].api
    body = {"hosts": addresses(hosts), "duration_s": 60, "labels": {"rack": "r1"}}
    first, again = (api.request("POST", PATH, body, {"Idempotency-Key": "k"}).expect(202)["id"]
                    for _ in range(2))
    assert first == again
    wait_for_stage(hosts[0], f"{PATH}/{first}", "ping")
    cancelled = api.post(f"{PATH}/{first}/cancel", wait=60).expect(200)
    assert (cancelled["state"], cancelled["verdict"]) == ("cancelled", "inconclusive")
    assert port_states(cancelled, "verdict") == [["inconclusive"]] * 2

    for end in (hosts[0].stop, hosts[0].kill):
        path = start_acceptance(hosts, duration_s=60)
        wait_for_stage(hosts[0], path, "ping")
        api.post(PATH, body | {"dry_run": True}).expect(202)  # a 202 waits for the disk
        end()
        hosts[0].start()
        ended = api.get(path).json
        assert (ended["state"], ended["verdict"], ended["error"]["code"]) == (
            "failed", "inconclusive", "interrupted")
        assert stage(ended, "inventory")["verdict"] == "pass"
        assert "running" not in [each["state"] for each in ended["stages"]]
    wait_until(lambda: not any(host.nic.objects()["qps"] > 2 for host in hosts))

    assert api.get(f"{PATH}/{first}").json == cancelled
    listed = api.get(PATH, state="cancelled", label="rack=r1", peer=hosts[1].address).json
    assert [each["id"] for each in listed["acceptances"]] == [first]
    assert api.get(PATH, peer="other").json["acceptances"] == []
    page = api.get(PATH, limit=4).json
    assert api.get(PATH, cursor=page["next_cursor"]).json["acceptances"] == listed["acceptances"]


@pytest.mark.full
def test_a_host_runs_four_at_most_and_a_large_baseline_fits(sim):
    hosts = sim(2, bits_per_s=RATE)
    baseline = {"id": "b", "created_at": "", "hosts": ["x" * 1000] * 3000, "stages": [
        {"name": "bandwidth", "rails": [{"rail": "0", "median": 1e6}, {"rail": "9", "median": 1}]}]}
    assert len(json.dumps(baseline)) > 2 << 20
    planned = acceptance_of(hosts, baseline=baseline, dry_run=True)
    assert planned["request"]["baseline"] == "b"
    assert "The baseline has rail 9" in planned["summary"]["detail"]

    for _ in range(4):
        start_acceptance(hosts, duration_s=60)
    assert hosts[0].api.post(PATH, {"hosts": addresses(hosts)}).expect(429)["code"] == \
        "limit_exceeded"
