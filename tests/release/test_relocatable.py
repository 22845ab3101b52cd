"""The relocatable tarball: what it needs of a host, and that it works wherever it is unpacked."""

import fcntl
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from harness import ROOT, TOKEN, wait_until
from harness.client import finish_client
from harness.release import run
from harness.temporary import LAUNCHER, Tree, write_program
from harness.tls import AUTOMATIC_TLS

pytestmark = pytest.mark.full

HOME = "home/a user"
NOBODY = "65534:65534"
GLIBC = ["ld-linux-x86-64.so.2", "libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1",
         "libpthread.so.0", "libresolv.so.2"]
RDMA_CORE = ["libibverbs.so.1", "librdmacm.so.1"]
LOADED_BY_THOSE = ["libnss_files.so.2", "libnl-3.so.200", "libnl-route-3.so.200",
                   "libibverbs/librxe-rdmav*.so"]
# What a provider or a GPU's driver would get, if it were loaded once the program has run.
LATE_LOADER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

static void look_up(const char *library, const char *symbol)
{
    Dl_info found;
    void *global = dlsym(RTLD_DEFAULT, symbol);
    dladdr(global ? global : dlsym(dlopen(library, RTLD_NOW), symbol), &found);
    printf("bound to %s\n", found.dli_fname);
}

__attribute__((destructor)) static void load(void)
{
    look_up("libnuma.so.1", "numa_available");
    look_up("libgnutls.so.30", "gnutls_init");
    look_up("libz.so.1", "inflate");
}
"""


@pytest.fixture(scope="session")
def tarball(tmp_path_factory):
    """The pytest processes of one `./dev test` share it."""
    shared = Path(os.environ.get("RDMABENCH_SHARED") or tmp_path_factory.mktemp("shared"))
    with (shared / "relocatable.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not any(shared.glob("relocatable/*.tar.gz")):
            run("./dev", "package", "--relocatable", shared / "relocatable")
    [made] = shared.glob("relocatable/*.tar.gz")
    return made


def unpack(tarball, root):
    (root / HOME).mkdir(parents=True)
    run("tar", "-xpf", tarball, "-C", root / HOME)
    [tree] = (root / HOME).iterdir()
    return tree


@pytest.fixture
def tree(tarball, tmp_path):
    return unpack(tarball, tmp_path)


def binaries(tree):
    return [tree / "bin/rdmabench", tree / "sbin/rdmabenchd", *tree.glob("lib/rdmabenchd/*")]


def test_it_needs_only_the_glibc_and_rdma_core_that_the_manual_states(tree):
    said = run("objdump", "--private-headers", *binaries(tree))
    bundled = {path.name for path in tree.glob("lib/rdmabenchd/*")}
    assert set(re.findall(r"NEEDED\s+(\S+)", said)) - bundled <= {*GLIBC, *RDMA_CORE}
    manual = (ROOT / "docs/jobs.md").read_text()
    for library, highest in ("GLIBC", "2.28"), ("IBVERBS", "1.11"), ("RDMACM", "1.2"):
        versions = re.findall(rf" {library}_([\d.]+)$", said, re.M)
        assert max(versions, key=lambda text: [int(part) for part in text.split(".")]) == highest
        assert f"`{library}_{highest}`" in manual
    assert not re.search(r"(GLIBC|IBVERBS)_PRIVATE", said)


def test_the_client_needs_no_rdma_core(tree):
    said = run("objdump", "--private-headers", tree / "bin/rdmabench",
               tree / "lib/rdmabenchd/rdmabench.so")
    assert "libc.so.6" in said and not any(name in said for name in RDMA_CORE)


@pytest.mark.parametrize("program", ["bin/rdmabench", "sbin/rdmabenchd"])
def test_what_the_host_loads_gets_the_hosts_libraries(tree, tmp_path, program):
    (tmp_path / "late.c").write_text(LATE_LOADER)
    run("cc", "-shared", "-fPIC", "-o", "late.so", "late.c", cwd=tmp_path)
    said = run(tree / program, "--version", LD_PRELOAD=str(tmp_path / "late.so"))
    bound = re.findall(r"^bound to (.*)", said, re.M)
    assert len(bound) == 3 and all(re.match(r"(/usr)?/lib", path) for path in bound), said


def test_it_has_the_manual_and_a_licence_for_every_library(tree):
    documents = tree / "share/doc/rdmabenchd"
    assert (documents / "docs/jobs.md").is_file()
    assert (tree / "share/man/man1/rdmabench.1").is_file()
    index = (documents / "licences/INDEX").read_text()
    _, *rows = [line.split("\t") for line in index.splitlines()]
    bundled = [path.name for path in tree.glob("lib/*/librdmabench-*")]
    assert len(bundled) >= 10
    assert sorted(row[0] for row in rows) == sorted([*bundled, "SQLite, in rdmabenchd.so"])
    for _, licence, *_ in rows:
        text = (documents / "licences" / licence).read_text()
        assert "copyright" in text.lower()
        for name in re.findall(r"/usr/share/(common-licenses/[\w.-]*\w)", text):
            assert (documents / "licences" / name).is_file(), licence


def test_a_link_to_a_program_works_and_a_copy_explains_itself(tree, tmp_path):
    (tmp_path / "link").symlink_to(tree / "bin/rdmabench")
    assert run(tmp_path / "link", "--version").strip() == tree.name.replace("-", " ", 1)
    shutil.copy(tree / "bin/rdmabench", tmp_path / "copy")
    assert "only inside its unpacked tarball" in run(tmp_path / "copy", "--version", status=127)


def test_run_starts_the_tarballs_own_daemon_on_each_host(tree, fabric, tmp_path):
    hosts = Tree(tmp_path, fabric, ["n1", "n2"], bits_per_s=20e6)
    hosts.client = tree / "bin/rdmabench"
    as_host = f'echo "$2" >>{tmp_path}/started; . {tmp_path}/hosts/"$1"; shift'
    launcher = write_program(tmp_path / "launcher", LAUNCHER.replace("shift", as_host))
    done = finish_client(hosts.start("--launcher", launcher, "--hosts", "n[1-2]", "--start-timeout",
                                     "2min", "--", "sweep", "--kind", "ping", "--json"))
    assert json.loads(done.stdout)["verdict"] == "pass"
    assert shlex.split((tmp_path / "started").read_text()) == [str(tree / "sbin/rdmabenchd")] * 2


def make_bare_root(system, root):
    """That system's glibc and rdma-core, and nothing else."""
    source = Path("/") if system == "debian12" else Path(run("bash", "-ec", f"""
        source scripts/common.sh; source scripts/systems.sh
        system_prepare {system} build harness
        echo "$SYSTEMS/${{SYSTEM_SUITES[{system}]}}" """).splitlines()[-1])
    libraries = root / "usr/lib/x86_64-linux-gnu"
    (libraries / "libibverbs").mkdir(parents=True)
    for name in (*GLIBC, *RDMA_CORE, *LOADED_BY_THOSE):
        found, *_ = [path for directory in ("usr/lib", "lib")
                     for path in (source / directory / libraries.name).glob(name)]
        shutil.copy(found, (libraries / name).with_name(found.name))
    (root / "lib64").symlink_to(libraries.relative_to(root))
    for directory in ("dev", "proc", "sys", "state", "etc/libibverbs.d"):
        (root / directory).mkdir(parents=True)
    shutil.copy(source / "etc/libibverbs.d/rxe.driver", root / "etc/libibverbs.d")
    (root / "etc/nsswitch.conf").write_text("hosts: files\n")


@pytest.mark.parametrize("system", ["debian11", "debian12", "debian13"])
def test_an_ordinary_user_measures_with_only_glibc_and_rdma_core(tarball, lab, tmp_path, system):
    root = tmp_path / "root"
    make_bare_root(system, root)
    tree = "/" / unpack(tarball, root).relative_to(root)
    lab.stop_daemons()
    nodes = lab.nodes()

    def as_user(program, *arguments):
        mounts = "".join(f"mount --rbind /{top} {root}/{top}; " for top in ("dev", "proc", "sys"))
        command = shlex.join(["chroot", f"--userspec={NOBODY}", str(root), str(tree / program),
                              *arguments])
        return shlex.join(["unshare", "--mount", "sh", "-ec", f"""{mounts}
            export RDMABENCH_TOKEN_FILE=/state/token; exec {command}"""])

    daemons = []
    for node in nodes:
        node.write(f"{root}/state/token", f"{TOKEN}\n")
        node.write(f"{root}/state/conf", AUTOMATIC_TLS)
        node.run(f"""chown -R {NOBODY} {root}/state; cp /etc/hosts {root}/etc
            chmod 666 /dev/infiniband/* # as rdma-core's udev rules do""")
        daemons.append(node.spawn("exec " + as_user(
            "sbin/rdmabenchd", "--listen", "0.0.0.0:14791", "--config", "/state/conf",
            "--token-file", "/state/token", "--state-dir", "/state")))
    for daemon in daemons:
        wait_until(lambda: "listening on" in daemon.output() or daemon.status() is not None, 120,
                   "the daemon to listen", interval=0.3)
        assert daemon.status() is None, daemon.output()

    for options in (["--verb", "read"], ["--kind", "latency", "--connect", "cm"]):
        test = json.loads(nodes[0].run(as_user(
            "bin/rdmabench", "test", "node1", "node2", "--json", "--iterations", "20",
            "--size-bytes", "4096", *options)))
        assert test["verdict"] == "pass", test
        assert test["id"][:8] in nodes[0].run(as_user("bin/rdmabench", "list", "node1", "--json"))
    table = nodes[0].run("RDMABENCH_HOST=node1 RDMABENCH_SERVER_WAIT=0 " + as_user(
        "libexec/rdmabenchd/perftest/ib_write_bw", "-n", "20", "-s", "4096", "node2"))
    assert re.search(r"^ 4096 +20 +[\d.]+ +[\d.]*[1-9]", table, re.M), table

    for node, daemon in zip(nodes, daemons):
        node.run(f"grep -q '^Uid:.65534' /proc/{daemon.pid}/status; kill {daemon.pid}")
        assert daemon.wait() == 0, daemon.output()
