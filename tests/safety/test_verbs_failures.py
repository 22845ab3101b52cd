"""Each verbs call fails in turn, on either side: nothing leaks, nothing crashes, and it is told."""

import pytest

from harness import wait_until
from harness.endings import SIDES, assert_freed, cause, descriptors, run_to_ending, threads

BRIEF = {"iterations": 4, "size_bytes": 1024, "warmup_s": 0, "completion": "event",
         "stall_timeout_s": 2}
SCENARIOS = {
    "srq": ("roce", {"verb": "send", "srq": True, "direction": "forward"}),
    "datagrams": ("infiniband", {"kind": "ping", "rx_depth": 4}),
    "write": ("roce", {"qps": 2, "threads": 2}),
    "read": ("infiniband", {"verb": "read", "mr_per_buffer": True, "depth": 2}),
    "atomic": ("infiniband", {"kind": "latency", "verb": "fetch_add", "size_bytes": 8}),
    "uc": ("roce", {"transport": "uc", "verb": "write_imm", "verify": True}),
}
QUICK = [("srq", "remote"), ("datagrams", "local")]
CASES = [pytest.param(name, side, marks=[] if (name, side) in QUICK else [pytest.mark.full])
         for name in SCENARIOS for side in SIDES]

# How many of these a test makes depends on timing, or on the depth of its queues.
MOST_TURNS = 12
# Nothing depends on these, or the daemon has another way.
HARMLESS = ("ibv_destroy", "ibv_dealloc", "ibv_dereg", "ibv_get_async_event",
            "ibv_query_gid", "ibv_create_qp", "ibv_get_cq_event")


@pytest.mark.parametrize("name, side", CASES)
def test_each_call_fails_in_turn(sim, name, side):
    link_layer, fields = SCENARIOS[name]
    daemons = sim(link_layer=link_layer)
    victim = daemons[SIDES.index(side)]
    before = victim.nic.calls()
    assert run_to_ending(*daemons, **BRIEF | fields)["verdict"] == "pass"
    made = {call: count - before.get(call, 0) for call, count in victim.nic.calls().items()}
    del made["ibv_close_device"]  # libibverbs frees the context, whatever it returns
    usual = descriptors(victim), threads(victim)

    for call, count in made.items():
        for nth in range(1, min(count, MOST_TURNS) + 1):
            struck = victim.nic.failed_calls().get(call, 0)
            victim.nic.fail_call(call, nth)
            test = run_to_ending(*daemons, **BRIEF | fields)
            victim.nic.clear_call_faults()
            what = f"{call} #{nth}: {test['error']}"
            assert_freed(*daemons)
            if test["error"]:
                assert cause(test)[1] == side, what
                assert test["error"]["stage"] == "path" or call in test["error"]["detail"], what
            elif victim.nic.failed_calls().get(call, 0) > struck:
                assert call.startswith(HARMLESS), what

    assert set(victim.nic.failed_calls()) >= {call for call in made if made[call] and
                                              call != "ibv_get_cq_event"}
    assert run_to_ending(*daemons, **BRIEF | fields)["verdict"] == "pass"
    wait_until(lambda: descriptors(victim) <= usual[0] and threads(victim) <= usual[1], 10,
               "descriptors and threads to be as before")
