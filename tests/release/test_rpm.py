"""The RPM, built and installed by this system's rpm."""

import os
import re
import shlex

import pytest
from harness import DAEMON, ROOT
from harness.release import fresh_clone, run


def test_the_spec_has_the_programs_version():
    said = run("rpmspec", "--query", "--srpm", "--queryformat", "%{NAME} %{VERSION}\n",
               ROOT / "rpm/rdmabenchd.spec")
    assert said.splitlines()[-1] == run(DAEMON, "--version").strip()


def run_in_scratch_system(directory, script):
    """As root, where changes to the system are lost afterwards and no systemd is running."""
    directory.mkdir()
    prelude = f"""
        mount -t tmpfs none /run
        mount -t tmpfs none {directory}
        for top in etc usr var; do
            cd {directory}
            mkdir $top $top.work
            mount -t overlay -o lowerdir=/$top,upperdir=$top,workdir=$top.work none /$top
        done
        rpm() {{ command rpm --dbpath {directory}/database --nodeps "$@"; }}
    """
    return run(*["sudo"] * (os.geteuid() != 0), "unshare", "--mount", "--propagation", "private",
               "bash", "-exc", prelude + script)


@pytest.mark.full
def test_the_rpm_builds_installs_upgrades_and_goes(tmp_path):
    clone = fresh_clone(tmp_path / "clone")
    run("./dev", "package", "--rpm", cwd=clone)
    [package] = map(shlex.quote, map(str, clone.glob("build-package/*.rpm")))
    assert re.search(r"^libibverbs\.so", run("sh", "-c", f"rpm -qp --requires {package}"), re.M)
    run_in_scratch_system(tmp_path / "scratch", f"""
        rm -rf /etc/rdmabenchd
        rpm --install {package}
        cd /etc/rdmabenchd
        test "$(stat -c '%a %U %G' token)" = '640 root rdmabench'
        grep CERTIFICATE fleet-ca.pem
        setpriv --reuid rdmabench --regid rdmabench --clear-groups \\
            /usr/sbin/rdmabenchd --config rdmabenchd.conf --check-config
        /usr/bin/rdmabench --version
        test "$(/usr/libexec/rdmabenchd/perftest/ib_write_bw --version)" = "Version: 6.06"
        grep '^ExecStart=/usr/sbin/rdmabenchd --config /etc/rdmabenchd/rdmabenchd.conf$' \\
            /usr/lib/systemd/system/rdmabenchd.service

        echo '# mine' >>rdmabenchd.conf
        before=$(sha256sum token rdmabenchd.conf)
        rpm --upgrade --force {package}
        test "$(sha256sum token rdmabenchd.conf)" = "$before"
        rpm --erase rdmabenchd
        test ! -e /usr/sbin/rdmabenchd
        test "$(sha256sum token rdmabenchd.conf)" = "$before"
    """)
