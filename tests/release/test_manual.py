"""The README and docs/: their examples run as written, and their links lead somewhere."""

import os
import random
import re
import subprocess

import pytest

from harness import CLIENT, DAEMON, TOKEN
from harness.client import environment
from harness.paths import ROOT
from harness.tls import AUTOMATIC_TLS, use_tls

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PORT = 14791
HOSTS = range(1, 5)
# An example that pipes curl's output would otherwise hide a refusal. 23 is a reader that left.
STRICT_CURL = """
curl() { command curl -sS --fail "$@" || [ $? = 23 ]; }
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language, slow=()):
    marks = [pytest.mark.full, pytest.mark.alone]
    return [pytest.param(page, id=page.stem, marks=marks if page.stem in slow else [])
            for page in PAGES if blocks(page, language)]


@pytest.fixture
def fleet(fabric, daemon, tmp_path):
    """node1 to node4 as newly installed, and the variables with which their names resolve."""
    subnet = f"127.{random.randrange(1, 255)}.{random.randrange(255)}"
    hosts_file = tmp_path / "hosts"
    hosts_file.write_text("".join(f"{subnet}.{number} node{number}\n" for number in HOSTS))
    names = {"NSS_WRAPPER_HOSTS": str(hosts_file), "NSS_WRAPPER_DISABLE_DEEPBIND": "1",
             "TSAN_OPTIONS": "report_mutex_bugs=0"}  # nss_wrapper unlocks what it never locked
    daemons = []
    for number in HOSTS:
        env = fabric.add_host(ports=2, bits_per_s=40e6).env()
        env["LD_PRELOAD"] += " libnss_wrapper.so"
        daemons.append(daemon(host=f"{subnet}.{number}", port=PORT, env={**env, **names},
                              config=f"host_name = node{number}\n[fleet]\nhosts = node[1-4]\n"
                              + AUTOMATIC_TLS))
    daemons = [use_tls(each) for each in daemons]
    return daemons, {**names, "LD_PRELOAD": "libnss_wrapper.so",
                     "ASAN_OPTIONS": "verify_asan_link_order=0"}


@pytest.mark.parametrize("page", pages_with(
    "sh", slow=("README", "acceptance", "sweeps", "workloads")))
def test_the_examples_run(page, fleet, tmp_path):
    daemons, names = fleet
    path = f"{CLIENT.parent}:{DAEMON.parent}:{os.environ['PATH']}"
    env = environment({**names, "PATH": path, "TOKEN": TOKEN, "RDMABENCH_HOST": "node1",
                       "no_proxy": "*", "NO_PROXY": "*"})
    env["CA"] = str(daemons[0].token_file.with_name("fleet-ca.pem"))
    script = STRICT_CURL + "".join(blocks(page, "sh")).replace(
        "/etc/rdmabenchd/", f"{daemons[0].token_file.parent}/")
    ran = subprocess.run(["bash", "-euxo", "pipefail", "-c", script], cwd=tmp_path, env=env,
                         text=True, capture_output=True, timeout=300)
    assert ran.returncode == 0, ran.stdout[-3000:] + ran.stderr[-3000:]
    assert ran.stdout
    for each in daemons:
        assert each.api.get("/v1/tests?state=failed").json["tests"] == []


@pytest.mark.parametrize("page", pages_with("ini"))
def test_the_config_examples_are_accepted(page, tmp_path):
    for name in ("token", "read-token"):
        subprocess.run([DAEMON, "--make-token", tmp_path / name], check=True, capture_output=True)
    for name in ("ibnetdiscover.txt", "dump_fts.txt", "topology.conf"):
        (tmp_path / name).symlink_to(ROOT / "tests/topology" / name)
    for block in blocks(page, "ini"):
        (tmp_path / "example.conf").write_text(block)
        checked = subprocess.run([DAEMON, "--config", tmp_path / "example.conf", "--check-config",
                                  "--token-file", tmp_path / "token"],
                                 text=True, capture_output=True)
        assert checked.returncode == 0, block + checked.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
