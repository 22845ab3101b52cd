"""What tests cost a job, and pings a test, on the simulated NIC."""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from harness import Daemon, wait_until
from harness.endings import cause, start_running
from harness.job import burst, bursty_job, start_job
from harness.simnic import Fabric, Host

from .compare import judge, spread

RATE = 200e6
ROUNDS = 5
POLL_S = 0.002


def stand_down_ms(first: Daemon, second: Daemon, nic: Host, job: list[Daemon],
                  source: Host) -> float:
    """From the end of the job's path probe until the test's queue pairs on `nic` are gone. The test
    fills both directions, so the job adds nothing to the port's counters: the hardest case."""
    test_id = start_running(first, second)
    domains = source.calls().get("ibv_alloc_pd", 0)
    job_id = start_job(job[0], job[1])
    wait_until(lambda: source.calls().get("ibv_alloc_pd", 0) == domains + 2, interval=POLL_S,
               what="the job to begin")
    began = time.monotonic()
    wait_until(lambda: not nic.objects()["qps"], interval=POLL_S, what="the test to stand down")
    took = time.monotonic() - began
    assert cause(first.api.get(f"/v1/tests/{test_id}", wait=5).expect(200))[0] == "port_in_use"
    job[0].api.cancel_test(job_id)
    job[0].api.get(f"/v1/tests/{job_id}", wait=5).expect(200)
    return 1000 * took


def rate_beside_pings(first: Daemon, second: Daemon, callers: list[Daemon]) -> float:
    test_id = start_running(first, second, direction="forward", duration_s=10)

    def ping_on(caller: Daemon) -> None:
        while not first.api.get_test(test_id)["ended_at"]:
            caller.api.run_test(second.address, kind="ping", size_bytes=4096)

    with ThreadPoolExecutor(len(callers)) as pool:
        list(pool.map(ping_on, callers))
    return float(first.api.get_test(test_id)["results"][0]["forward"]["bits_per_s"])


def run() -> None:
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        fabric = stack.enter_context(Fabric())

        def start(nic: Host) -> Daemon:
            daemon = Daemon(Path(tempfile.mkdtemp(dir=directory)), env=nic.env())
            stack.callback(daemon.stop)
            return daemon.start()

        nics = [fabric.add_host(bits_per_s=RATE) for _ in range(4)]
        hosts = [start(nic) for nic in nics]
        others = [start(nic) for nic in nics[:3]]

        share = rate_beside_pings(hosts[0], hosts[1], hosts[2:] * 4) / RATE
        judge("a test's share of its link beside 8 callers of full-MTU pings", share, at_least=0.95)

        for side, target in (("local", 0), ("remote", 1)):
            times = [stand_down_ms(hosts[0], hosts[1], nics[1 - target],
                                   [others[2], others[target]], nics[2]) for _ in range(ROUNDS)]
            judge(f"ms until a test has left its {side} port to a job", max(times), at_most=200,
                  shown=spread(times))

        alone = burst(others[0], others[1])
        with bursty_job(others[0], others[1]) as rates:
            sweep = hosts[0].api.run_sweep(hosts=[host.address for host in hosts])
        assert sweep["suspects"] == [], sweep["suspects"]
        judge(f"what a job of 1 s in every 3 keeps during a default sweep, in {len(rates)} bursts",
              statistics.mean(rates) / alone, at_least=0.9)
