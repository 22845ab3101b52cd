"""Readers do not hold up work. `./dev bench history` has the times."""

import socket
from contextlib import ExitStack

import pytest

from harness.fleet_config import FLEET
from harness.sweeps import PING, addresses, sweep_of
from harness.wire import connect, read_reply, request_head


def test_discoveries_at_once_ask_each_host_once(sim):
    with ExitStack() as stack:
        other = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        (seed,) = sim(1, config="")
        seed.config_file.write_text(
            f"{FLEET}hosts = {seed.address}, 127.0.0.1:{other.getsockname()[1]}")
        seed.restart()
        seed.freeze()
        head = request_head(seed, "GET /v1/discovery/probes")
        leaver, *callers = [stack.enter_context(connect(seed, head)) for _ in range(8)]
        seed.thaw()
        stack.enter_context(other.accept()[0])
        leaver.close()
        assert [len(read_reply(caller).expect(200)) for caller in callers] == [2] * 7
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


def test_a_large_result_comes_whole_and_last_to_those_who_wait_or_follow(sim):
    hosts = a, b = sim()
    b.freeze()
    sweep = a.api.post("/v1/sweeps", {"hosts": addresses(hosts), "test": PING, "repeat": 260})
    path = f"/v1/sweeps/{sweep.expect(202)['id']}"
    events = a.api.events(path + "/events")
    assert next(events)[0] == "state"
    with connect(a, request_head(a, f"GET {path}?wait=1h")) as waiter:
        with connect(a, request_head(a, f"GET {path}/events")):
            b.thaw()
        name, result = list(events)[-1]
        assert (name, len(result["links"]) >= 260) == ("result", True)
        assert read_reply(waiter).expect(200) == result == a.api.get(path).expect(200)


@pytest.mark.full
def test_a_host_that_serves_discoveries_stays_in_a_sweep(sim):
    hosts = sim(config=f"{FLEET}hosts = node[1-8192]")
    head = request_head(hosts[1], "GET /v1/discovery/probes?rails=0,1,2,3,4,5,6,7")
    with ExitStack() as stack:
        callers = [stack.enter_context(connect(hosts[1], head)) for _ in range(8)]
        assert sweep_of(hosts, test=PING)["verdict"] == "pass"
        for caller in callers:
            caller.settimeout(600)
            assert read_reply(caller).status == 200
