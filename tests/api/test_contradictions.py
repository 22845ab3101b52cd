"""Requests that say two things at once, and the record of what was asked."""

PING = {"kind": "ping"}


def test_a_device_off_its_rail_blames_the_request_and_a_missing_rail_the_host(sim):
    first, second = sim(ports=2)
    test = first.api.run_test(second.address, **PING, rail="1", remote={"device": "sim0"})
    error = test["error"]
    assert (test["verdict"], error["code"], error["side"]) == (
        "inconclusive", "unsupported", "remote")
    assert "rail: the port that remote.device names" in error["detail"]
    test = first.api.run_test(second.address, **PING, rail="7", local={"device": "sim0"})
    assert (test["verdict"], test["error"]["code"]) == ("fail", "no_device")


def test_an_echo_can_be_posted_back(sim):
    first, second = sim(ports=2, link_layer="roce")
    rail = first.api.host_info()["devices"][1]["ports"][0]
    address = next(gid["ip"] for gid in rail["gids"] if "." in (gid["ip"] or ""))
    subnet = address.replace("/24", "/32")
    for fields in [{"rail": "1"}, {"rail": "1", "local": {"rail": subnet}},
                   {"local": {"completion": "event"}, "remote": {"completion": "event"}}]:
        test = first.api.pass_test(second.address, **PING, **fields)
        assert first.api.pass_test(**test["request"])["request"] == test["request"]


def test_a_contradiction_is_refused_with_both_fields(sim):
    first, second = sim(ports=2)
    echo = first.api.pass_test(second.address, **PING, rail="0")["request"]
    for body, pointer, other in [
        ({"rail": "1", "local": {"device": "sim0"}}, "/rail", "local.device"),
        ({"local": {"rail": "1", "device": "sim0"}}, "/local/rail", "local.device"),
        (echo | {"rail": "1"}, "/rail", "local.rail and remote.rail"),
        (echo | {"rail": "absent"}, "/rail", "local.rail and remote.rail"),
        (echo | {"memory": "hugepages"}, "/memory", "local.memory and remote.memory"),
    ]:
        refusal = first.api.post("/v1/tests", {"peer": second.address} | body).expect(400)
        assert (refusal["code"], refusal["pointer"]) == ("invalid_combination", pointer)
        assert other in refusal["detail"]
    assert len(first.api.get("/v1/tests").json["tests"]) == 1


def test_both_hosts_keep_what_was_asked_beside_what_ran(sim):
    first, second = sim(config="[defaults]\ntraffic_class = 104\n")
    asked = {"peer": second.address, "kind": "PING", "size_bytes": "1k", "mtu": None}
    test = first.api.pass_test(**asked)
    assert (test["request"]["size_bytes"], test["request"]["traffic_class"]) == (1024, 104)
    assert test["asked"] == second.api.get_test(test["id"])["asked"] == asked
