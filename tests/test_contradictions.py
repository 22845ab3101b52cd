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
    first, second = sim(ports=2, link_layer="ethernet")
    rail = first.api.host_info()["devices"][1]["ports"][0]
    subnet = next(gid["ip"].replace("/24", "/32") for gid in rail["gids"] if "." in (gid["ip"] or ""))
    for fields in [{"rail": "1"}, {"rail": "1", "local": {"rail": subnet}},
                   {"local": {"completion": "event"}, "remote": {"completion": "event"}}]:
        test = first.api.pass_test(second.address, **PING, **fields)
        assert first.api.pass_test(**test["request"])["request"] == test["request"]
