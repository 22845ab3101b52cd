"""[fleet] kubernetes_service, against a mock of the API. Every address is on loopback."""

import pytest
from harness.fleet_sources import (await_failure, await_names, endpoint, failure, members,
                                   run_mock_api)
from harness.tls import AUTOMATIC_TLS, make_certificate, use_tls
from harness.waiting import wait_until
from harness.wire import reload

full = pytest.mark.full
LABELS = "example.com/leaf, example.com/spine"


@pytest.fixture
def api(tmp_path):
    with run_mock_api(tmp_path / "account") as mock:
        yield mock


def labelled(leaf, spine=None):
    return {"example.com/leaf": leaf} | ({"example.com/spine": spine} if spine else {})


def leaf_of(host):
    return host.api.get("/v1/topology").expect(200)["ports"][0]["leaf"]


def test_slices_come_to_one_member_for_each_node(api, daemon):
    nodes = [endpoint(f"n{number}", f"127.0.1.{number}") for number in range(1, 151)]
    api.set_slice("second", nodes[90:])
    api.set_slice("first", nodes[:100])
    api.set_slice("six", [endpoint("n1", "::1"), endpoint("only6", "::1")], family="IPv6")
    api.set_slice("names", [endpoint("named", "a.test")], family="FQDN")
    api.set_slice("odd", [endpoint("sick", "127.0.2.1", ready=False),
                          endpoint("leaving", "127.0.2.2", ready=True, terminating=True),
                          endpoint("n2", "127.0.0.9", terminating=True),
                          endpoint("n3", "127.0.0.9", ready=False), {"addresses": ["127.0.2.3"]}])
    host = daemon(config=api.config())
    assert wait_until(lambda: members(host)) == [
        ("127.0.2.3:9", "127.0.2.3:9"), *((f"n{n}", f"127.0.1.{n}:9") for n in range(1, 151)),
        ("only6", "[::1]:9"), ("sick", "127.0.2.1:9")]

    for name in "odd", "six", "second":
        api.set_slice(name, None)
    api.set_slice("first", nodes[:2])
    await_names(host, "n1", "n2")
    reload(host)
    assert not failure(host)
    assert [(kind, query["resourceVersion"]) for kind, query, _ in api.requests] == [
        ("list", "0"), ("watch", "5")]


def test_members_are_called_by_address_and_named_and_placed_by_node(api, daemon, fabric):
    api.nodes = {"gpu-a": labelled("r1", "b1"), "gpu-b": labelled("r1", "b2"),
                 "gpu-c": labelled("r2", "b2"), "gpu-d": labelled("r2"), "cpu": {}}
    config = api.config(topology_labels=LABELS) + AUTOMATIC_TLS
    hosts = {node: use_tls(daemon(config=f"host_name = {node}\n{config}", token="t" * 40,
                                  env=fabric.add_host(bits_per_s=200e6).env()))
             for node in ("gpu-a", "gpu-b", "gpu-d")}
    for node, host in hosts.items():
        api.set_slice(node, [endpoint(node, "127.0.0.1")], host.port)
    for host in hosts.values():
        await_names(host, *hosts)
    assert [wait_until(lambda: leaf_of(host)) for host in hosts.values()] == [
        "r1@b1", "r1@b2", "r2"]

    test = hosts["gpu-a"].api.pass_test("gpu-b", kind="ping")
    assert test["request"]["peer"] == "gpu-b"
    sweep = hosts["gpu-a"].api.run_sweep(hosts="gpu-a,gpu-b,gpu-d", test={"kind": "ping"})
    assert sweep["topology"]["sources"] == ["labels"]
    assert {switch["name"] for switch in sweep["topology"]["switches"]} == {
        "r1@b1", "r1@b2", "r2", "b1", "b2"}
    assert all("as=PartialObjectMetadataList" in accept and
               query == {"resourceVersion": "0", "labelSelector": "example.com/leaf"}
               for kind, query, accept in api.requests if kind == "nodes")


def test_a_server_that_the_account_does_not_vouch_for_gets_no_token(api, daemon):
    make_certificate(api.account / "ca")
    host = daemon(config=api.config())
    assert "is not known yet" in await_failure(host, "ca.crt does not vouch for the API server")
    assert not api.requests


@full
def test_a_watch_is_renewed_with_the_new_token_and_listed_again_only_when_too_old(api, daemon):
    api.set_slice("a", [endpoint("n1", "127.0.0.1")])
    host = daemon(config=api.config())
    wait_until(lambda: api.asked("watch"))
    api.rotate_token("second")
    api.end_watches()
    api.set_slice("b", [endpoint("n2", "127.0.0.2")], port=None)
    await_names(host, "n1", "n2")
    assert members(host)[1] == ("n2", f"127.0.0.2:{host.port}")
    assert len(api.asked("list")) == 1

    with api.changed:
        api.end_watches()
        api.set_slice("a", None)
        api.forgotten = len(api.events)
    await_names(host, "n2")
    assert len(api.asked("list")) == 2 and "source fails" not in host.log()


@full
@pytest.mark.alone
def test_a_node_that_moves_between_slices_does_not_leave(api, daemon):
    one, two = endpoint("n1", "127.0.0.1"), endpoint("n2", "127.0.0.2")
    api.set_slice("a", [one, two])
    host = daemon(config=api.config())
    wait_until(lambda: api.asked("watch"))
    api.set_slice("a", [one])
    host.api.host_info()
    api.set_slice("b", [two, endpoint("n3", "127.0.0.3")])
    await_names(host, "n1", "n2", "n3")
    assert host.log().count("the fleet has") == 2


@full
@pytest.mark.parametrize("fault, words", [
    ({"token": "another"}, "with 401"),
    ({"forbidden": {"watch"}}, "refuses to watch endpointslices, with 403: watch is forbidden"),
    ({"garbage": b"<html>"}, "it is not a JSON object"),
    ({"garbage": b'{"items": [{"metadata"'}, "it is cut short"),
    ({"garbage": b'{"a": "' + b"x" * (5 << 20)}, "over 4 MiB"),
], ids=["token", "rights", "page", "short", "large"])
def test_a_failing_server_keeps_the_fleet_until_it_recovers(api, daemon, fault, words):
    api.set_slice("a", [endpoint("n1", "127.0.0.1")])
    host = daemon(config=api.config())
    wait_until(lambda: api.asked("watch"))
    before = {name: getattr(api, name) for name in fault}
    vars(api).update(fault)
    api.end_watches()
    assert "stays at its last 1 hosts" in await_failure(host, words)
    await_names(host, "n1")
    vars(api).update(before)
    api.set_slice("b", [endpoint("n2", "127.0.0.2")])
    await_names(host, "n1", "n2")
    wait_until(lambda: not failure(host))


@full
def test_a_service_without_endpoints_empties_nothing(api, daemon):
    api.set_slice("a", [endpoint("n1", "127.0.0.1")])
    host = daemon(config=api.config())
    stranger = daemon(config=api.config(kubernetes_service="other/rdmabench"))
    await_failure(stranger, "the Service other/rdmabench has no EndpointSlice")
    await_names(host, "n1")
    api.set_slice("a", [])
    await_failure(host, "the Service lab/rdmabench has no endpoints")
    await_names(host, "n1")


@full
def test_labels_may_fail_come_late_and_change(api, sim):
    api.set_slice("a", [endpoint("n1", "127.0.0.1")])
    api.forbidden = {"nodes"}
    host, = sim(1, config="host_name = n1\n" + api.config(topology_labels=LABELS))
    assert "hosts are up to date" in await_failure(host, "refuses to list nodes")
    await_names(host, "n1")
    api.forbidden = set()
    await_failure(host, "no node has the label example.com/leaf")
    for leaf in "r1", "r2":
        api.nodes = {"n1": labelled(leaf)}
        wait_until(lambda: leaf_of(host) == leaf)
    assert not failure(host)


@full
def test_a_large_fleet_does_not_list_the_nodes_at_once(api, daemon):
    for part in range(80):
        api.set_slice(f"s{part}", [endpoint(f"n{part}-{number}", f"127.1.{part}.{number}")
                                   for number in range(100)])
    host = daemon(config=api.config(topology_labels=LABELS))
    wait_until(lambda: api.asked("watch"))
    assert len(wait_until(lambda: members(host))) == 8000
    assert [kind for kind, _, _ in api.requests[:2]] == ["list", "watch"]


@full
def test_hosts_that_read_the_labels_at_different_times_agree_on_the_leaves(api, sim, tmp_path):
    with run_mock_api(tmp_path / "later") as later:
        api.nodes = {"n1": labelled("r1", "b1")}
        later.nodes = {"n0": labelled("r10", "b2"), **api.nodes}
        configs = {"n1": api.config(topology_labels=LABELS),
                   "n0": later.config(topology_labels=LABELS)}
        hosts = {name: sim(1, config=f"host_name = {name}\n" + config.replace("false", "true"))[0]
                 for name, config in configs.items()}
        for mock in api, later:
            for name, host in hosts.items():
                mock.set_slice(name, [endpoint(name, "127.0.0.1")], host.port)

        def switches():
            topology = hosts["n1"].api.get("/v1/fleet").expect(200)["topology"]
            return topology and {switch["name"] for switch in topology["switches"]} >= {
                "r1", "r10"} and topology

        topology = wait_until(switches, interval=0.5)
        assert len(topology["links"]) == 1, "only r1 is known here to be under b1"
