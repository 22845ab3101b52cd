"""In a pod: files that change with no signal, and readiness."""

import ssl

import pytest

from harness.check import run
from harness.daemon import TOKEN
from harness.mesh import fleet_view, mesh_fleet, wait_for_fleet, wait_until_ok
from harness.sweeps import finish, start_sweep, wait_for_round
from harness.tls import make_certificate
from harness.volume import write_volume
from harness.waiting import wait_until

NEW_TOKEN = "new-0123456789abcdef0123456789abcdef"


def reloads(host):
    return host.log().count("reloaded the config")


def has_refused(host):
    return "rdmabench_config_reload_failed 1" in host.api.get("/metrics").text


def start_pod(daemon, volume):
    host = daemon(token=None, args=["--config", str(volume / "conf")])
    host.api.token = TOKEN
    return host


def test_a_pod_takes_up_its_volumes_and_a_packaged_host_waits(daemon, tmp_path):
    config = "[access]\ntoken_file = ../secret/token\n"
    secret = write_volume(tmp_path / "secret", {"token": TOKEN})
    volume = write_volume(tmp_path / "map", {"conf": "host_name = one\n" + config})
    packaged = daemon(config="host_name = one")
    declining = daemon(token=None, config="watch_files = no",
                       args=["--token-file", secret / "token"])
    pod = start_pod(daemon, volume)

    packaged.config_file.write_text("host_name = two")
    write_volume(secret, {"token": NEW_TOKEN})
    write_volume(volume, {"conf": "host_name = two\n" + config})
    api = pod.api.with_token(NEW_TOKEN)
    wait_until(lambda: api.get("/v1/host").json.get("host") == "two")
    pod.api.get("/v1/host").expect(401)
    assert packaged.api.host_info()["host"] == "one"
    declining.api.with_token(TOKEN).host_info()


@pytest.mark.full
def test_bad_files_leave_the_old_settings_until_they_are_mended(daemon, tmp_path):
    host = daemon(config="host_name = one\nwatch_files = true\n")
    good = host.config_file.read_text()
    for bad, cause in ("", "as if half written"), (good + "[limi", "line 3"):
        host.config_file.write_text(bad)
        wait_until(lambda: cause in host.log())
        assert has_refused(host) and host.api.host_info()["host"] == "one"
    host.config_file.write_text(good)
    wait_until(lambda: not has_refused(host))

    host.config_file.write_text(good + f"[access]\nread_token_file = {tmp_path}/late\n")
    wait_until(lambda: has_refused(host))
    (tmp_path / "late").write_text(NEW_TOKEN)
    wait_until(lambda: not has_refused(host))
    host.api.with_token(NEW_TOKEN).host_info()
    assert host.log().count("not reloaded") == 3


@pytest.mark.full
def test_certificates_and_topology_are_taken_up_and_other_files_are_not(daemon, tmp_path):
    def files(stem, leaves, other=""):
        return {"conf": "[tls]\ncertificate = crt\nkey = key\n[topology]\nfile = topology\n",
                "crt": (tmp_path / f"{stem}.crt").read_text(), "other": other,
                "key": (tmp_path / f"{stem}.key").read_text(),
                "topology": "".join(f"SwitchName=s{i} Nodes=node{i}\n" for i in range(leaves))}

    make_certificate(tmp_path / "old")
    make_certificate(tmp_path / "new")
    volume = write_volume(tmp_path / "map", files("old", 1))
    bystander = write_volume(tmp_path / "bystander", files("old", 1))
    pod, unchanged = start_pod(daemon, volume), start_pod(daemon, bystander)
    pod.api.token = None
    write_volume(bystander, files("old", 1, other="changed"))

    write_volume(volume, files("new", 1))
    wait_until(lambda: reloads(pod) == 1)
    pod.api.tls = ssl.create_default_context(cafile=tmp_path / "new.crt")
    pod.api.host_info()
    write_volume(volume, files("new", 2))
    wait_until(lambda: pod.api.get("/v1/topology").json["file"]["switches"] == 2)
    assert (reloads(pod), reloads(unchanged)) == (2, 0)


@pytest.mark.full
def test_nobody_is_blamed_while_a_token_is_replaced_host_by_host(sim):
    hosts = mesh_fleet(sim, 4, more="[daemon]\nwatch_files = true\n")
    for count, host in enumerate(hosts, 1):
        host.token_file.write_text(NEW_TOKEN)
        host.api.token = NEW_TOKEN
        wait_until(lambda: host.api.get("/v1/host").status == 200)
        if count == len(hosts):
            break
        wait_for_fleet(hosts[-1], lambda view: count == sum(
            "peer_unauthorized" in (each["detail"] or "") for each in view["hosts"][:count]),
            "the new hosts to be unknown")
        assert fleet_view(hosts[0])["suspects"] == []
        for each in hosts[0], hosts[-1]:
            assert "CRITICAL" not in run(each, token=each.api.token).stdout
            sweep = each.api.run_sweep(hosts=[one.address for one in hosts], test={"kind": "ping"},
                                       expect={"min_ratio_to_median": 0})
            assert (sweep["verdict"], sweep["suspects"]) == ("inconclusive", [])
    wait_until_ok(hosts[0])
    assert hosts[0].api.get("/v1/fleet/history").expect(200)["suspects"] == []


@pytest.mark.full
def test_a_sweep_outlasts_a_token_that_is_replaced_host_by_host(sim):
    hosts = sim(4, config="watch_files = true", bits_per_s=20e6)
    path = start_sweep(hosts[0], hosts, repeat=8, expect={"min_ratio_to_median": 0},
                       test={"duration_s": 0.5, "warmup_s": 0.05, "size_bytes": 8192})
    wait_for_round(hosts[0], path, 1)
    for host in hosts[1], hosts[0], hosts[2], hosts[3]:
        host.token_file.write_text(NEW_TOKEN)
        host.api.token = NEW_TOKEN
        wait_until(lambda: reloads(host))
    sweep = finish(hosts[0], path)
    assert (sweep["verdict"], sweep["suspects"]) == ("pass", [])


@pytest.mark.parametrize("trouble", ["no device", "ibv_open_device", "ibv_query_port"])
def test_a_daemon_starts_and_is_ready_whatever_its_devices_do(fabric, daemon, trouble):
    nic = fabric.add_host(ports=1)
    if trouble == "no device":
        nic.ports[0].remove()
    else:
        nic.ports[0].hang(trouble)
    host = daemon(config="host_name = one\n[fleet]\nhosts = one\n", env=nic.env())
    assert host.api.get("/v1/check").expect(200)["status"] != "ok"
    assert host.api.with_token(None).get("/healthz").expect(200) == {"status": "ok"}
    nic.ports[0].answer()
