"""Name look-ups, on the stand-in of tests/names. A stuck one is never answered."""

import signal
import subprocess

import pytest
from harness import BUILD, DAEMON, wait_until
from harness.client import finish_client, run_client, start_client
from harness.wire import reload

LIBRARY = f"{BUILD}/tests/names/libnames.so"
FOR_CLIENT = {"LD_PRELOAD": LIBRARY, "ASAN_OPTIONS": "verify_asan_link_order=0"}


@pytest.fixture
def named(fabric):
    """named() is the environment of a new simulated host that has the stand-in."""

    def environment():
        env = fabric.add_host(bits_per_s=200e6).env()
        return env | {"LD_PRELOAD": f"{env['LD_PRELOAD']} {LIBRARY}"}

    return environment


def test_stuck_names_hold_up_no_other_and_not_the_daemons_end(daemon, named):
    host, peer = daemon(env=named()), daemon(env=named())
    sweep = host.api.post("/v1/sweeps", {"hosts": "stuck[01-40].test"}).expect(202)
    stuck = host.api.start_test("stuck01.test", kind="ping")
    host.api.pass_test(f"good.test:{peer.port}", kind="ping")

    error = host.api.wait_test(stuck["id"])["error"]
    assert error["code"] == "peer_unreachable" and "was not resolved within" in error["detail"]
    assert "name servers" in error["hint"]
    host.api.get(f"/v1/sweeps/{sweep['id']}", wait=50).expect(200)
    host.stop()
    assert host.log().count("stuck on") == 40


def test_a_stuck_name_ends_with_the_clients_timeout():
    said = run_client("check", "stuck.test", "--timeout", "1", status=3, env=FOR_CLIENT).stdout
    assert "cannot resolve stuck.test: the look-up timed out" in said


def test_a_signal_ends_a_daemon_that_is_looking_up_its_own_name(named):
    variables = [f"{name}={value}" for name, value in named().items()]
    with subprocess.Popen(["env", *variables, DAEMON, "--insecure", "--listen", "stuck.test:0"],
                          stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "stuck on stuck.test\n" in process.stderr
            process.terminate()
            assert process.wait(60) == -signal.SIGTERM
        finally:
            process.kill()


@pytest.mark.parametrize("name", ["two.test", "good.test.", "GPU_1.localhost"])
def test_a_name_leads_to_whichever_of_its_addresses_answers(daemon, named, name):
    host, peer = daemon(env=named()), daemon(env=named())
    run_client("test", f"{name}:{host.port}", f"{name}:{peer.port}", "--kind", "ping",
               env=FOR_CLIENT)


def test_only_the_allowed_addresses_of_a_name_are_called(daemon, named):
    host, peer = daemon(env=named(), config=""), daemon(env=named())
    host.api.pass_test(f"two.test:{peer.port}", kind="ping")
    assert reload(host, "[access]\nallow_peers = 127.0.0.2").startswith("reloaded")
    error = host.api.run_test(f"two.test:{peer.port}", kind="ping")["error"]
    assert error["code"] == "peer_unreachable" and "refused" in error["detail"]


def test_an_unknown_name_is_explained_by_the_client():
    said = run_client("check", "nobody.test", status=3, env=FOR_CLIENT).stdout
    assert "cannot resolve nobody.test" in said and "getent hosts" in said


def test_the_client_stays_with_one_daemon_of_a_name_that_has_several(daemon, named):
    first, other = daemon(env=named()), daemon(env=named())
    other.freeze()
    client = start_client("sweep", f"{first.address},{other.address}", "--dry-run", "--json",
                          "--via", f"two.test:{first.port}", env=FOR_CLIENT)
    sweep, = wait_until(lambda: first.api.get("/v1/sweeps").json["sweeps"])
    daemon(host="127.0.0.2", port=first.port)
    other.thaw()
    assert sweep["id"] in finish_client(client).stdout
