"""Whatever happens to either daemon, in whichever state, the test ends and frees everything."""

import contextlib
import functools
import json
import os
import secrets
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import TOKEN, wait_until
from harness.cable import Cable
from harness.endings import (LONG, SIDES, assert_freed, assert_next_test_passes, await_state,
                             cause, ending, run_to_ending, shared_ending, side_by_side,
                             start_running, warnings)
from harness.sampling import sampled
from harness.wire import Signer, connect, post_call, request_head

STAGES = ("queue", "probe", "prepare", "connect", "run")
SLOW = {"bits_per_s": 8e6}


class Scene:
    """Two daemons, with a test between them that is held at one stage."""

    def __init__(self, daemons, cable, side, stage):
        self.first, self.second = daemons
        self.cable, self.side, self.stage = cable, side, stage
        self.victim, self.survivor = daemons if side == "local" else daemons[::-1]
        self.holder = self.id = self.since = None

    def play(self, blow):
        getattr(self, f"hold_at_{self.stage}")()
        self.since = time.monotonic()
        blow(self)
        for daemon in (self.first, self.second):
            daemon.nic.clear_call_faults()
            daemon.nic.ports[0].send.set_delay(0)
        assert_next_test_passes(self.survivor, self.victim)
        assert_freed(self.first, self.second)

    def start(self, **fields):
        self.id = self.first.api.start_test(self.cable.address, **LONG, **fields)["id"]

    def hold_at_queue(self):
        self.holder = start_running(self.survivor, self.survivor)
        self.start()
        await_state(self.second, self.id, "queued",
                    queued_on="local" if self.survivor is self.first else "remote")

    def hold_at_probe(self):
        for daemon in (self.first, self.second):
            daemon.nic.ports[0].send.set_delay(1)
        self.start()
        self.await_calls("ibv_post_send", 1)

    def hold_at_prepare(self):
        self.slow_down("ibv_create_qp", qps=100)
        self.await_calls("ibv_create_qp", 3)

    def hold_at_connect(self):
        self.slow_down("ibv_create_ah", qps=64, transport="ud", verb="send",
                       flow_label=list(range(64)))
        self.await_calls("ibv_create_ah", 1)

    def hold_at_run(self):
        self.start()
        await_state(self.second, self.id, "running")
        self.await_calls("ibv_post_send", 20)

    def slow_down(self, call, **fields):
        for daemon in (self.first, self.second):
            daemon.nic.delay_call(call, 0.3)
        self.start(**fields)

    def await_calls(self, call, count):
        wait_until(lambda: all(daemon.nic.calls().get(call, 0) >= count
                               for daemon in (self.first, self.second)), what=call)

    def expect(self, daemon, code, side):
        test = ending(daemon, self.id, self.since)
        assert cause(test) == (code, side), f"{daemon.name}: {test['error']}"
        assert test["verdict"] == ("fail" if code == "device_lost" else "inconclusive")
        if test["error"] and daemon is self.first is self.survivor:
            # A queued test meets a missing device when its turn comes.
            assert test["error"]["stage"] == self.stage or code == "device_lost"
        if daemon is self.survivor:
            self.release_holder()
        assert_freed(daemon)

    def release_holder(self):
        if self.holder:
            self.survivor.api.cancel_test(self.holder)
            assert cause(ending(self.survivor, self.holder)) == ("cancelled", None)
            self.holder = None


def kill(scene):
    scene.victim.kill()
    scene.expect(scene.survivor, "peer_lost", scene.side)
    scene.victim.start()
    assert cause(scene.victim.api.get_test(scene.id))[0] == "interrupted"


def freeze(scene):
    scene.victim.freeze()
    scene.expect(scene.survivor, "peer_lost", scene.side)
    scene.victim.thaw()
    scene.since = time.monotonic()
    scene.expect(scene.victim, "peer_lost", scene.side)


def cut_off(scene):
    scene.cable.is_cut = True
    for daemon in (scene.survivor, scene.victim):
        scene.expect(daemon, "peer_lost", "remote" if daemon is scene.first else "local")


def terminate(scene):
    scene.victim.stop()
    scene.expect(scene.survivor, "interrupted", scene.side)
    scene.victim.start()
    scene.since = None
    scene.expect(scene.victim, "interrupted", scene.side)


def cancel(scene):
    scene.victim.api.cancel_test(scene.id)
    for daemon in (scene.survivor, scene.victim):
        scene.expect(daemon, "cancelled", None)


def remove_device(scene):
    scene.victim.nic.ports[0].remove()
    scene.release_holder()
    for daemon in (scene.survivor, scene.victim):
        scene.expect(daemon, "device_lost", scene.side)
    scene.victim.nic.ports[0].restore()


@pytest.mark.parametrize("blow", [kill, freeze, cut_off, terminate, cancel, remove_device])
def test_either_daemon_at_each_stage(sim, blow):
    with contextlib.ExitStack() as stack:
        cases = {}
        for side in SIDES:
            for stage in STAGES:
                daemons = sim(**SLOW)
                scene = Scene(daemons, stack.enter_context(Cable(daemons[1])), side, stage)
                cases[f"{side} at {stage}"] = functools.partial(scene.play, blow)
        side_by_side(cases)


def test_a_peer_that_dies_while_it_cleans_up_costs_no_figure(sim):
    first, second = sim()
    test_id = start_running(first, second, duration_s=3)
    second.nic.delay_call("ibv_destroy_qp", 5)
    wait_until(lambda: not first.nic.objects()["qps"], what="the clean-up")
    second.kill()
    test = ending(first, test_id)
    assert (test["state"], test["remote"]["counters"]) == ("completed", None)
    assert test["results"][0]["reverse"]["bits_per_s"] > 0


@pytest.mark.full
def test_a_device_that_will_not_let_go_keeps_its_port_but_not_the_result(sim):
    first, second = sim()
    test_id = start_running(first, second, direction="forward")
    first.nic.delay_call("ibv_destroy_qp", 18)
    first.api.cancel_test(test_id)
    assert cause(first.api.wait_test(test_id)) == ("cancelled", None)
    assert cause(second.api.get_test(test_id)) == ("cancelled", None)
    assert first.nic.objects()["qps"] == 1
    first.nic.clear_call_faults()
    waiting = second.api.start_test(first.address, iterations=3)["id"]
    await_state(second, waiting, "queued", queued_on="remote")
    assert second.api.wait_test(waiting)["verdict"] == "pass"
    assert_freed(first, second)


def test_the_daemon_answers_while_a_cancelled_call_drags_on(sim):
    first, second = sim()
    first.nic.delay_call("ibv_alloc_pd", 3)
    test_id = first.api.start_test(second.address)["id"]
    wait_until(lambda: first.nic.calls().get("ibv_alloc_pd"))
    with connect(first, request_head(first, f"POST /v1/tests/{test_id}/cancel")):
        wait_until(lambda: not second.nic.objects()["contexts"], what="the peer to be told")
        assert first.api.get_test(test_id)["state"] == "queued"
    assert cause(shared_ending(first, second, test_id)) == ("cancelled", None)


def test_a_peer_that_restarts_at_once_does_not_resume(sim):
    first, second = sim()
    test_id = start_running(first, second)
    first.freeze()
    second.kill()
    second.start()
    first.thaw()
    test = ending(first, test_id)
    assert cause(test) == ("peer_lost", "remote")
    assert "restarted" in test["error"]["detail"]
    assert_next_test_passes(first, second)


@sampled("side", SIDES, quick="remote")
def test_a_short_pause_is_laid_on_the_daemon_and_not_on_the_fabric(sim, side):
    def pause(daemons, **fields):
        test_id = start_running(*daemons, **fields)
        daemons[SIDES.index(side)].freeze()
        time.sleep(2.5)  # the fault itself
        daemons[SIDES.index(side)].thaw()
        return shared_ending(*daemons, test_id)

    with ThreadPoolExecutor() as pool:
        patient = pool.submit(pause, sim(**SLOW), duration_s=4)
        strict = pool.submit(pause, sim(**SLOW), stall_timeout_s=1.5)
    assert patient.result()["state"] == "completed"
    assert ("daemon_paused", side) in warnings(patient.result())
    assert cause(strict.result()) == ("peer_lost", side)


@sampled("side", SIDES, quick="local")
def test_cancelling_keeps_what_was_measured(sim, side):
    daemons = sim(bits_per_s=20e6)
    test_id = daemons[0].api.start_test(daemons[1].address, size_bytes=[16384, 32768, 65536],
                                        duration_s=3, interval_s=0.2)["id"]
    next(data for name, data in daemons[0].api.events(f"/v1/tests/{test_id}/events")
         if name == "interval" and data["size_bytes"] == 32768 and data["start_s"] > 0.3)
    daemons[SIDES.index(side)].api.cancel_test(test_id)
    test = shared_ending(*daemons, test_id)
    assert (test["state"], test["verdict"], test["error"]) == ("cancelled", "inconclusive", None)
    whole, part = test["results"]
    for direction in ("forward", "reverse"):
        assert 0 < part[direction]["window_s"] < 2.9 < whole[direction]["window_s"]
        assert part[direction]["bits_per_s"] == pytest.approx(20e6, rel=0.5)
    assert_freed(*daemons)


@pytest.mark.parametrize("fields", [{"transport": "ud", "verb": "send"}, {"kind": "latency"},
                                    {"verb": "send", "srq": True, "qps": 8, "threads": 2}],
                         ids=["ud", "latency", "threads"])
def test_other_kinds_of_traffic_name_a_dead_peer(sim, fields):
    first, second = sim(**SLOW)
    first.nic.ports[0].send.set_delay(0.001)
    test_id = start_running(first, second, **fields)
    second.kill()
    assert cause(ending(first, test_id)) == ("peer_lost", "remote")
    assert_freed(first)


def test_a_loopback_test_ends_on_sigterm(sim):
    (only,) = sim(1)
    test_id = start_running(only, only)
    only.restart()
    assert cause(only.api.get_test(test_id))[0] == "interrupted"


def test_both_daemons_stop_at_once(sim):
    daemons = sim()
    test_id = start_running(*daemons)
    for daemon in daemons:
        os.kill(daemon.pid, signal.SIGTERM)
    for daemon in daemons:
        daemon.restart()
        assert cause(daemon.api.get_test(test_id))[0] == "interrupted"


def test_a_caller_that_drops_out_leaves_a_test_that_ends_and_frees_itself(sim):
    first, second = sim()
    body = json.dumps({"peer": second.address, "duration_s": 1})
    head = request_head(first, "POST /v1/tests?wait=60", f"Content-Length: {len(body)}")
    with connect(first, head + body):
        (test,) = wait_until(lambda: first.api.get("/v1/tests").expect(200)["tests"])
    assert shared_ending(first, second, test["id"])["verdict"] == "pass"
    assert_freed(first, second)


def test_waiters_get_the_port_in_the_order_they_came(sim):
    (only,) = sim(1)
    holder = start_running(only, only)
    waiters = []
    for _ in range(6):
        waiters.append(only.api.start_test(only.address, iterations=3)["id"])
        await_state(only, waiters[-1], "queued", queued_on="local")
    only.api.cancel_test(waiters.pop(2))
    only.api.pass_test(only.address, kind="ping")
    only.api.cancel_test(holder)
    tests = [only.api.wait_test(test_id) for test_id in waiters]
    assert {test["verdict"] for test in tests} == {"pass"}
    assert all(one["ended_at"] <= other["started_at"] for one, other in zip(tests, tests[1:]))


@pytest.mark.full
def test_a_queued_test_outlasts_the_lease_and_another_port_does_not_wait(sim):
    first, second = sim(ports=2, **SLOW)
    holder = start_running(first, second, rail="0", duration_s=10)
    waiter = second.api.start_test(first.address, rail="0", iterations=3)["id"]
    assert_next_test_passes(first, second, rail="1")
    assert second.api.get_test(waiter)["state"] == "queued"
    assert second.api.wait_test(waiter)["verdict"] == "pass"
    assert first.api.get_test(holder)["verdict"] == "pass"


@pytest.mark.full
def test_crossing_requests_neither_deadlock_nor_share_a_port(sim):
    daemons = sim(4, ports=2)
    started = [(one, one.api.start_test(other.address, iterations=3,
                                        local={"device": f"sim{near}"},
                                        remote={"device": f"sim{far}"})["id"])
               for near, far in ((0, 0), (0, 1), (1, 0)) for one in daemons for other in daemons]
    spans = {}
    for daemon, test_id in started:
        test = daemon.api.wait_test(test_id)
        assert test["verdict"] == "pass", test["error"]
        for lid in {test[side]["lid"] for side in SIDES}:
            spans.setdefault(lid, []).append((test["started_at"], test["ended_at"]))
    assert len(spans) == 8
    for held in map(sorted, spans.values()):
        assert all(one[1] <= other[0] for one, other in zip(held, held[1:]))
    assert_freed(*daemons)


def test_cancelling_at_any_moment_leaves_nothing(sim):
    first, second = sim()
    for step in range(40):
        test_id = first.api.start_test(second.address, duration_s=0.05, warmup_s=0)["id"]
        time.sleep(step * 0.003)  # which moment
        first.api.post(f"/v1/tests/{test_id}/cancel")
        assert cause(ending(first, test_id))[0] in ("cancelled", "completed")
        theirs = second.api.get(f"/v1/tests/{test_id}")
        assert theirs.status == 404 or theirs.json["verdict"]
    assert_freed(first, second)


class Initiator:
    """Makes a daemon's calls by hand, in any order."""

    def __init__(self, responder):
        self.responder = responder
        self.signer = Signer(TOKEN).meet(responder)
        self.id = secrets.token_hex(10)
        self.ended = responder.api.pass_test(responder.address, iterations=1) | {"id": self.id}

    def call(self, seq, op, document=None, **args):
        body = json.dumps({"id": self.id, "seq": seq, "op": op, "document": document, "args": {
            f"{op}.{name}": value for name, value in args.items()}}).encode()
        return post_call(self.responder, "test", self.signer.sign("test", body), body).expect(200)

    def open(self, **args):
        document = self.ended | {"state": "queued", "verdict": None}
        return self.call(1, "open", document=document, **args)


@pytest.mark.parametrize("overtaker", ["halt", "close"])
def test_a_late_call_starts_nothing(sim, overtaker):
    (responder,) = sim(1)
    initiator = Initiator(responder)
    initiator.call(2, overtaker, document=initiator.ended)
    assert initiator.open() == {"unknown": True}
    assert responder.api.get(f"/v1/tests/{initiator.id}").status == 404


def test_calls_count_once_and_in_order_and_not_after_the_end(sim):
    (responder,) = sim(1)
    initiator = Initiator(responder)
    port = {"device": "sim0", "port": 1}
    opened = wait_until(lambda: initiator.open().get("result"))
    assert initiator.open()["result"] == opened
    assert initiator.call(3, "acquire")["result"] == {}
    assert "result" not in initiator.call(2, "acquire", **port)
    assert_next_test_passes(responder, responder)
    fault = wait_until(lambda: initiator.call(4, "start").get("fault"))
    assert 'unusable "start"' in fault["detail"]
    initiator.call(5, "close", document=initiator.ended)
    assert initiator.open() == initiator.call(6, "acquire", **port) == {"unknown": True}
    assert responder.api.get_test(initiator.id)["state"] == "completed"


@pytest.mark.parametrize("args", [{"port": "1"}, {"wait": 1}, {"port": 2**40}])
def test_a_malformed_operation_is_refused_and_the_test_can_still_end(sim, args):
    (responder,) = sim(1)
    initiator = Initiator(responder)
    wait_until(lambda: initiator.open().get("result"))
    assert 'unusable "acquire"' in initiator.call(2, "acquire", **args)["fault"]["detail"]
    initiator.call(3, "close", document=initiator.ended)
    assert responder.api.get_test(initiator.id)["results"] == initiator.ended["results"]
    assert_freed(responder)


@pytest.mark.parametrize("limit, fields", [
    ("threads = 1", {"threads": 2, "qps": 2}), ("qps = 4", {"qps": 5}),
    ("duration_s = 5", {"duration_s": 6}), ("pinned_bytes = 1MiB", {"size_bytes": "2MiB"}),
    ("pinned_bytes = 1MiB", {"qps": 64, "verify": True}),
    ("pinned_bytes = 1MiB", {"qps": 8, "size_bytes": 8, "depth": 16384, "signal_every": 16384})])
def test_the_responder_enforces_its_own_limits(sim, limit, fields):
    (first,), (second,) = sim(1), sim(1, config=f"[limits]\n{limit}\n")
    test = ending(first, first.api.start_test(second.address, **fields)["id"])
    assert (*cause(test), test["verdict"]) == ("limit_exceeded", "remote", "inconclusive")
    assert limit.split()[0] in test["error"]["detail"] + test["error"]["hint"]
    assert_freed(first, second)
    assert_next_test_passes(first, second)


@pytest.mark.parametrize("side, fields", [
    ("local", {"iterations": 10**6}),
    ("remote", {"iterations": 10**6, "direction": "forward"}),
    ("remote", {"iterations": 10**8, "kind": "latency"}),
    ("remote", {"iterations": 8, "size_bytes": list(range(65536, 65556))})])
def test_iterations_end_at_either_hosts_limit_on_duration(sim, side, fields):
    daemons = [sim(1, config="[limits]\nduration_s = 2\n" * (each == side), **SLOW)[0]
               for each in SIDES]
    daemons[0].nic.ports[0].send.set_delay(0.001)
    test = run_to_ending(*daemons, warmup_s=0, **fields)
    assert (*cause(test), test["verdict"]) == ("limit_exceeded", side, "inconclusive")
    assert test["error"]["stage"] == "run"
    assert "limit of 2 s (duration_s under [limits]" in test["error"]["detail"]
    assert test["results"][0]["forward"]["messages"] > 0
    assert_freed(*daemons)
    assert_next_test_passes(*daemons)


def test_the_limit_on_duration_leaves_out_the_queue_and_the_warm_up(sim):
    first, second = sim(config="[limits]\nduration_s = 2\n", **SLOW)
    start_running(first, second, duration_s=2)
    assert_next_test_passes(first, second, warmup_s=2)


def test_a_full_responder_refuses_at_once(sim):
    (first,), (second,) = sim(1), sim(1, config="[limits]\ntests = 1\n")
    holder = start_running(first, second)
    test = ending(first, first.api.start_test(second.address)["id"])
    assert cause(test) == ("limit_exceeded", "remote")
    first.api.cancel_test(holder)
    ending(first, holder)
    assert run_to_ending(first, second, iterations=3)["verdict"] == "pass"


def test_a_test_outlasts_a_brief_reset_of_its_connections(sim):
    first, second = sim()
    with Cable(second) as cable:
        test = first.api.start_test(cable.address, **LONG)["id"]
        await_state(first, test, "running")
        cable.hang_ups = 8
        wait_until(lambda: cable.hang_ups == 0, what="the calls to be repeated")
        first.api.cancel_test(test)
        assert [host.api.wait_test(test)["state"] for host in (first, second)] == ["cancelled"] * 2
