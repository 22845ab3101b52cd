"""The tarball, `make install`, and the Debian package under systemd in a lab guest."""

import fcntl
import os
import re
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import BUILD, ROOT, TOKEN, Api, wait_until
from harness.release import JOBS, fresh_clone, path_without_autotools, run, tracked_files
from harness.tls import AUTOMATIC_TLS, trusting

UNIT = "rdmabenchd.service"
CONFIG = "/etc/rdmabenchd/rdmabenchd.conf"
AUTHORITY = "/etc/rdmabenchd/fleet-ca.pem"
# Before adding to these, look up its "Added in version" in systemd's manual.
SETTINGS_OF_239 = """
    After Before CapabilityBoundingSet Description DeviceAllow DevicePolicy Documentation ExecReload
    ExecStart ExecStartPre LimitMEMLOCK LockPersonality MemoryDenyWriteExecute NoNewPrivileges
    OOMScoreAdjust PrivateTmp ProtectControlGroups ProtectHome ProtectKernelModules
    ProtectKernelTunables ProtectSystem RemoveIPC Restart RestartSec RestrictAddressFamilies
    RestrictNamespaces RestrictRealtime StateDirectory StateDirectoryMode SystemCallArchitectures
    SystemCallErrorNumber SystemCallFilter TimeoutStopSec Type UMask User WantedBy Wants WatchdogSec
    SupplementaryGroups
"""


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """A fresh clone's tarball, and from that the package, without autotools. The pytest processes
    of one `./dev test` share it."""
    shared = Path(os.environ.get("RDMABENCH_SHARED") or tmp_path_factory.mktemp("shared"))
    clone, log = shared / "clone", shared / "package.log"
    with (shared / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not log.exists():
            run("autoreconf", "--install", cwd=fresh_clone(clone))
            log.write_text(run("./dev", "package", "--deb", cwd=clone,
                               DEB_BUILD_OPTIONS="noopt nocheck noautodbgsym",
                               PATH=path_without_autotools(tmp_path_factory.mktemp("bin"))))
    made = clone / "build-package"
    [tarball], [package] = made.glob("*.tar.gz"), made.glob("*.deb")
    return SimpleNamespace(tarball=tarball, package=package, log=log.read_text(),
                           build=made / "unpacked/build-debian")


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


def check_pages(api):
    assert b"<title>" in api.get("/").body
    for schema in (ROOT / "schemas").glob("*.json"):
        assert api.get(f"/v1/schemas/{schema.name}").body == schema.read_bytes()


def test_the_tarball_holds_the_whole_tree(release):
    with tarfile.open(release.tarball) as archive:
        held = {member.name.partition("/")[2] for member in archive if member.isfile()}
    assert set(tracked_files()) - held == set()
    assert {name for name in held - set(tracked_files()) if not name.startswith("build-aux/")} == {
        "Makefile.in", "aclocal.m4", "config.h.in", "configure"}


def test_a_users_build_is_quiet_and_takes_no_warning_as_an_error(release):
    assert "-Wextra" in release.log and not re.search(r"-Werror\s", release.log)
    assert not re.search(r"^ar: .*|.*\.[ch]:\d+:\d+: warning.*", release.log, re.M)


def test_a_missing_library_is_named_by_its_package(tmp_path):
    for directory in run("pkg-config", "--variable=pc_path", "pkg-config").strip().split(":")[::-1]:
        for module in Path(directory).glob("*.pc"):
            shutil.copy(module, tmp_path)
    (tmp_path / "librdmacm.pc").unlink()
    said = run(ROOT / "configure", cwd=tmp_path, status=1, PKG_CONFIG_LIBDIR=str(tmp_path),
               PKG_CONFIG_PATH="")
    assert "install the package librdmacm-dev (apt) or rdma-core-devel (dnf)" in said


def words_of(name):
    return set(re.split(r"[\s,]+", (ROOT / name).read_text()))


def test_every_list_of_libraries_agrees():
    needed = re.findall(r"^NEED_\w*LIBRARY\(.*\[(.*)\], \[(.*)\]\)",
                        (ROOT / "configure.ac").read_text(), re.M)
    assert len(needed) >= 10
    for name in ("debian/control", "scripts/packages.txt", "docs/install.md"):
        assert {apt for apt, _ in needed} <= words_of(name), name
    for name in ("rpm/rdmabenchd.spec", "docs/install.md"):
        assert {dnf for _, dnf in needed} <= words_of(name), name


def test_install_and_uninstall_stay_in_destdir_and_spare_the_config(release, tmp_path):
    def make(goal):
        run("make", goal, f"DESTDIR={tmp_path}", cwd=release.build)

    make("install")
    manual = {f"usr/share/doc/rdmabenchd/{name}" for name in tracked_files()
              if name.startswith(("README.md", "CHANGELOG.md", "docs/"))}
    # The chart goes with the source, from which its image is built.
    contrib = {name.replace("contrib", "usr/share/rdmabenchd", 1) for name in tracked_files()
               if name.startswith("contrib/")
               and not name.startswith(("contrib/Makefile.inc", "contrib/kubernetes/rdmabench/"))}
    schemas = {f"usr/share/rdmabenchd/schemas/{path.name}" for path in ROOT.glob("schemas/*.json")}
    units = f"{'usr/' if shutil.which('dh_movetousr') else ''}lib/systemd/system"
    links = {f"usr/libexec/rdmabenchd/perftest/ib_{verb}_{kind}"
             for verb in ("write", "read", "send", "atomic") for kind in ("bw", "lat")}
    assert {os.readlink(tmp_path / link) for link in links} == {"../../../bin/rdmabench"}
    assert files_under(tmp_path) == manual | contrib | schemas | links | {
        "usr/sbin/rdmabenchd", "usr/bin/rdmabench", CONFIG[1:], f"{units}/{UNIT}",
        "usr/lib/sysusers.d/rdmabenchd.conf", "usr/share/man/man1/rdmabench.1",
        "usr/share/man/man5/rdmabenchd.conf.5", "usr/share/man/man8/rdmabenchd.8",
        "usr/share/bash-completion/completions/rdmabench.bash",
        "usr/share/doc/rdmabenchd/examples/rdmabenchd.conf",
        "usr/share/doc/rdmabenchd/examples/gpu.conf",
        "usr/share/doc/rdmabenchd/examples/rocm.conf"}
    (tmp_path / CONFIG[1:]).write_text("# mine\n")
    make("install")
    make("uninstall")
    assert files_under(tmp_path) == {CONFIG[1:]}
    assert not any((tmp_path / link).is_symlink() for link in links)
    assert (tmp_path / CONFIG[1:]).read_text() == "# mine\n"


def test_the_package_is_clean_and_has_the_programs_version(release):
    run("lintian", "--fail-on", "error", release.package)
    version = run("dpkg-deb", "--field", release.package, "Version").strip()
    assert release.tarball.name == f"rdmabenchd-{version}.tar.gz"


@pytest.mark.parametrize("drop_in", [None, "gpu.conf", "rocm.conf"])
def test_the_unit_is_hardened(tmp_path, drop_in):
    unit = tmp_path / UNIT
    unit.write_text((BUILD / "systemd" / UNIT).read_text()
                    + ((ROOT / "systemd" / drop_in).read_text() if drop_in else ""))
    report = run("systemd-analyze", "security", "--offline=true", unit)
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 2.0
    assert f"{unit}:" not in report, "systemd did not understand a line"


def test_the_unit_needs_nothing_newer_than_systemd_239():
    """An unknown setting is skipped, but an unknown value of a known one can stop the service."""
    unit, count = re.subn(r"^# Newer than systemd 239.*?^$", "",
                          (BUILD / "systemd" / UNIT).read_text(), flags=re.M | re.S)
    assert count == 1
    drop_ins = "".join((ROOT / "systemd" / name).read_text() for name in ("gpu.conf", "rocm.conf"))
    settings = re.findall(r"^(\w+)=(.*)", unit + drop_ins, re.M)
    assert {name for name, _ in settings} <= set(SETTINGS_OF_239.split())
    assert ("Type", "notify") in settings
    assert {group for name, value in settings if name == "SystemCallFilter"
            for group in re.findall(r"@[\w-]+", value)} <= {"@system-service", "@privileged"}


@pytest.fixture
def systemd_guest(release, lab):
    lab.power_off(4)
    # Setting up temporary files would empty /tmp, where the package is.
    [node] = lab.boot([4], init="/lib/systemd/systemd systemd.unit=basic.target "
                                "systemd.mask=systemd-tmpfiles-setup.service")
    yield node
    print(node.try_run(f"journalctl -u {UNIT} --no-pager")[1])
    lab.power_off(4)


def unit_property(node, name):
    return node.run(f"systemctl show --value -p {name} {UNIT}").strip()


def install(node, package):
    node.run(f"""
        until [ -S /run/systemd/private ]; do sleep 1; done
        systemctl is-system-running --wait || true
        # A container's image forbids packages to start services.
        rm -f /usr/sbin/policy-rc.d
        mkdir -p /run/systemd/system/{UNIT}.d
        printf '[Service]\\nWatchdogSec=15s\\n' >/run/systemd/system/{UNIT}.d/sooner.conf
        dpkg --no-triggers --install {package}""", timeout=600)
    assert unit_property(node, "ActiveState") == "active"
    assert node.run("stat -c '%a %U %G' /etc/rdmabenchd/token").strip() == "640 root rdmabench"


def check_confinement(node):
    process = node.run(f"cd /proc/{unit_property(node, 'MainPID')}; cat status limits")
    for line in (r"Uid:\s+[1-9]", r"CapBnd:\s+0+$", r"Seccomp:\s+2", r"locked memory\s+unlimited"):
        assert re.search(line, process, re.M), process


def api_of(node, directory, token):
    """Trusts a copy of the guest's fleet-ca.pem."""
    (directory / "fleet-ca.pem").write_text(node.run(f"cat {AUTHORITY}"))
    return Api(node.api_port, token, tls=trusting(directory / "fleet-ca.pem"))


def check_rollout(node, directory):
    """Gives the host the fleet's token, and nothing else. Returns its Api."""
    assert node.run(f"stat -c '%a %U' {AUTHORITY}").strip() == "644 root"
    api_of(node, directory, None).get("/healthz").expect(200)
    node.run(f"echo {TOKEN} >/etc/rdmabenchd/token; systemctl restart {UNIT}", timeout=300)
    api = api_of(node, directory, TOKEN)
    api.host_info()
    return api


def check_reload(node, api):
    node.run(f"echo {TOKEN}-next >>/etc/rdmabenchd/token; systemctl reload {UNIT}")
    wait_until(lambda: api.with_token(f"{TOKEN}-next").get("/v1/host").status == 200, 60,
               "the added token to be taken")
    assert node.run(f"cat {AUTHORITY}").count("BEGIN") == 2
    status, _ = node.try_run(f"echo '[oops' >>{CONFIG}; systemctl reload {UNIT}")
    node.run(f"sed -i '$d' {CONFIG}")
    assert status != 0 and api.get("/v1/host").status == 200


def check_watchdog(node):
    fed = unit_property(node, "WatchdogTimestampMonotonic")
    wait_until(lambda: unit_property(node, "WatchdogTimestampMonotonic") != fed, 60,
               "the watchdog to be fed", interval=1)
    assert unit_property(node, "NRestarts") == "0"
    node.run(f"kill -STOP {unit_property(node, 'MainPID')}")
    wait_until(lambda: unit_property(node, "NRestarts,SubState").split() == ["1", "running"], 120,
               "the frozen daemon to be replaced", interval=2)


def check_lldpd(node, api):
    """lldpd was there before the package."""
    node.run("echo 'DAEMON_ARGS=\"-r\"' >/etc/default/lldpd; systemctl start lldpd", timeout=300)
    wait_until(lambda: api.get("/v1/topology").expect(200)["lldpd"] == "answers", 60,
               "lldpd to answer the confined daemon", interval=1)


def test_the_package_runs_tests_through_its_unit(systemd_guest, release, node1, tmp_path):
    node = systemd_guest
    install(node, release.package)
    api = check_rollout(node, tmp_path)
    node1.restart(config=AUTOMATIC_TLS)
    check_confinement(node)
    check_reload(node, api)
    check_lldpd(node, api)

    brief = {"iterations": 20, "size_bytes": 4096}
    test = api.pass_test("node1", connect="cm", **brief)
    api.pass_test("node1", local={"memory": "hugepages", "cpus": "0"}, **brief)
    Api(node1.api.port, TOKEN, tls=api.tls).pass_test("node4", connect="cm", **brief)
    assert "pass" in node.run("cd /; rdmabench test localhost node1 --kind ping")
    assert '"host": "node4"' in node.try_run("cd /; env -i /usr/bin/rdmabench check --json")[1]

    # Two ports in one subnet: the finding needs netlink and the sysctls.
    node.alter("ip addr flush dev eth3; ip addr add 192.0.2.44/24 dev eth3")
    wait_until(lambda: any("arp" in finding["code"] for finding in api.host_info()["findings"]), 60,
               "the finding about ARP", interval=1)

    check_watchdog(node)
    assert api.get(f"/v1/tests/{test['id']}").expect(200)["verdict"] == "pass"
    check_pages(api)


@pytest.mark.full
def test_the_package_upgrades_and_purges(systemd_guest, release):
    node = systemd_guest
    install(node, release.package)
    before = node.run("cat /etc/rdmabenchd/token"), unit_property(node, "MainPID")
    node.run(f"dpkg --no-triggers --install {release.package}", timeout=600)
    assert node.run("cat /etc/rdmabenchd/token") == before[0]
    assert unit_property(node, "MainPID") not in (before[1], "0")
    # As when lldpd is installed after the package.
    node.run("""
        gpasswd --delete rdmabench _lldpd; systemctl restart rdmabenchd
        dpkg-trigger --by-package lldpd --no-await /usr/sbin/lldpd
        dpkg --triggers-only rdmabenchd""", timeout=600)
    group = node.run("getent group _lldpd").split(":")[2]
    assert group in node.run(f"grep Groups /proc/{unit_property(node, 'MainPID')}/status").split()
    node.run("dpkg --no-triggers --purge rdmabenchd", timeout=600)
    node.run("test ! -e /etc/rdmabenchd; test ! -e /var/lib/rdmabenchd")
    assert unit_property(node, "ActiveState") == "inactive"


@pytest.mark.full
def test_an_upgrade_keeps_a_config_without_tls_that_was_never_edited(systemd_guest, release,
                                                                     tmp_path):
    """The first release had its config as a conffile, and no fleet-ca.pem."""
    old, text = tmp_path / "old", "listen = :14791\n[access]\ntoken_file = token\n"
    run("dpkg-deb", "--raw-extract", release.package, old)
    (old / CONFIG[1:]).write_text(text)
    (old / "DEBIAN/conffiles").write_text(f"{CONFIG}\n")
    run("sed", "-i", "s/^Version: .*/Version: 0.0.1/", old / "DEBIAN/control")
    run("dpkg-deb", "-Znone", "--build", old, tmp_path / "old.deb")
    node = systemd_guest
    install(node, tmp_path / "old.deb")
    node.run(f"rm {AUTHORITY}; dpkg --no-triggers --install {release.package}", timeout=600)
    assert node.run(f"cat {CONFIG}") == text
    api = Api(node.api_port, node.run("cat /etc/rdmabenchd/token").strip())
    assert "token_in_clear" in [finding["code"] for finding in api.host_info()["findings"]]
    said = node.try_run("cd /; env -i /usr/bin/rdmabench check --json")[1]
    assert '"host": "node4"' in said and "TLS" not in said


@pytest.mark.full
def test_a_clone_installs_a_working_service(tmp_path, systemd_guest):
    clone = fresh_clone(tmp_path / "clone")
    run("sh", "-c", f"autoreconf --install && ./configure && make {JOBS} && "
        f"make install DESTDIR={tmp_path}/staged", cwd=clone)
    shutil.rmtree(clone)
    systemd_guest.run(f"""
        cp -r {tmp_path}/staged/. /
        PATH=/usr/local/sbin:/usr/local/bin:$PATH
        until [ -S /run/systemd/private ]; do sleep 1; done
        systemd-sysusers
        rdmabenchd --make-token /etc/rdmabenchd/token
        systemctl daemon-reload
        systemctl enable --now rdmabenchd
        rdmabench test localhost localhost --iterations 20""", timeout=600)
    check_pages(api_of(systemd_guest, tmp_path, None))


@pytest.mark.full
def test_distcheck(tmp_path):
    run(ROOT / "configure", cwd=tmp_path)
    run("make", JOBS, "distcheck", cwd=tmp_path)
