"""The ways of handing requests to a device, on the simulated NIC and on real verbs."""

import pytest

CASES = [(transport, verb) for transport, verbs in {
    "rc": "write write_imm send send_imm read fetch_add cmp_swap",
    "uc": "write write_imm send send_imm", "ud": "send send_imm"}.items() for verb in verbs.split()]


def check_every_verb(first, peer, posting, kinds):
    """Payloads are checked, inline and not, so each argument of each call has to be right."""
    for transport, verb in CASES:
        for kind, verify in kinds:
            test = first.api.pass_test(
                peer, posting=posting, transport=transport, verb=verb, kind=kind, verify=verify,
                direction="both", qps=2, iterations=21, warmup_s=0, if_in_use="run",
                size_bytes=8 if verb in ("fetch_add", "cmp_swap") else [40, 700])
            for flow in (result[way] for result in test["results"]
                         for way in ("forward", "reverse")):
                assert flow["posted"] == flow["completed"] == 42, (transport, verb, kind)
                assert flow["received"] in (None, 42)
                assert flow["settings"]["posting"] == posting


EVERY_KIND = [(kind, verify) for kind in ("bandwidth", "latency") for verify in (True, False)]


@pytest.mark.parametrize("kinds", [pytest.param(EVERY_KIND[:1], id="streams"),
                                   pytest.param(EVERY_KIND, id="all", marks=pytest.mark.full)])
def test_ibv_wr_carries_every_verb(sim, kinds):
    first, second = sim(bits_per_s=200e6)
    check_every_verb(first, second.address, "wr", kinds)


@pytest.mark.full
@pytest.mark.parametrize("posting, kinds", [("wr", EVERY_KIND), ("post_send", EVERY_KIND[:1])],
                         ids=["wr", "post_send"])
def test_both_ways_carry_every_verb_on_real_verbs(node1, node2, posting, kinds):
    check_every_verb(node1, "node2", posting, kinds)


def test_the_way_that_is_asked_for_is_the_one_used(sim):
    first, second = sim(bits_per_s=200e6)
    fields = dict(direction="forward", size_bytes=64, iterations=40, batch=4, warmup_s=0,
                  if_in_use="run")
    (result,) = first.api.pass_test(second.address, **fields)["results"]
    assert result["forward"]["settings"]["posting"] == "post_send"
    assert "ibv_wr_complete" not in first.nic.calls()
    first.api.pass_test(second.address, posting="wr", **fields)
    assert first.nic.calls()["ibv_wr_complete"] == 10

    first.nic.fail_call("ibv_wr_complete")
    error = first.api.run_test(second.address, posting="wr", **fields)["error"]
    assert "ibv_wr_complete" in error["detail"]
