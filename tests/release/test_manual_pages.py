"""The man pages and the example config, held to the real flags, commands and keys."""

import re
import shutil

import pytest
from harness import BUILD, CLIENT, DAEMON, ROOT
from harness.release import run

PAGES = ["rdmabench.1", "rdmabenchd.conf.5", "rdmabenchd.8"]
FLAG = r"(?<![\w-])--[a-zA-Z][\w.-]*\w"


def page(name):
    return re.sub(r"\\f[BIR]", "", (BUILD / "man" / name).read_text()).replace("\\-", "-")


def tagged(text):
    """The lines that head the entries of lists."""
    return "\n".join(re.findall(r"^\.TP\n(.*)", text, re.M))


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_well_formed_and_filled_in(name):
    assert run("mandoc", "-T", "lint", "-W", "warning", BUILD / "man" / name) == ""
    assert not re.search(r"@[A-Za-z ]+@", page(name))


def test_the_daemons_page_has_its_options():
    assert set(re.findall(FLAG, tagged(page("rdmabenchd.8")))) == set(
        re.findall(FLAG, run(DAEMON, "--help")))


def test_the_clients_page_has_its_commands_and_their_flags():
    text = page("rdmabench.1")
    usages = re.findall(r"^\.SS (.*)", text, re.M)
    assert [usage.split()[0] for usage in usages] == run(CLIENT, "--complete", "").split()
    offered = {"--version"}
    for usage in usages:
        said = run(CLIENT, usage.split()[0], "--help")
        assert said.split("[FLAGS]")[0].split()[2:] == usage.split()
        offered |= set(re.findall(FLAG, "\n".join(re.findall(r"^ +-.*", said, re.M))))
    assert set(re.findall(FLAG, tagged(text))) | {"--version"} == offered


def test_the_clients_page_has_its_variables():
    sources = "".join(path.read_text() for path in ROOT.glob("client/*.c"))
    pattern = r"\b(?:RDMABENCH|SLURM)_[A-Z_]+|NO_COLOR"
    assert set(re.findall(pattern, tagged(page("rdmabench.1")))) == set(
        re.findall(pattern, sources))


def test_the_configs_page_has_its_sections_keys_and_defaults():
    table = (ROOT / "daemon/base/config_keys.c").read_text()
    real = set()
    for row in re.findall(r"^    ((?:KEY|LIMIT)\(.*?\)),$", table, re.M | re.S):
        words = re.findall(r'"(.*?)"', row)
        if row.startswith("LIMIT"):
            words = ["limits", re.match(r"LIMIT\((\w+)", row)[1], *words]
        real.add((*words, "")[:3])
    parts = re.split(r"^\.SS \[(\w+).*", page("rdmabenchd.conf.5"), flags=re.M)
    assert {(section, *entry) for section, text in zip(parts[1::2], parts[2::2])
            for entry in re.findall(r'^\.BR? (\w+)(?: " = (.*)")?', tagged(text), re.M)} == real
    sections = re.search(r"sections\[\] = {[^}]*", table)[0]
    assert set(parts[1::2]) == set(re.findall(r'"(\w+)"', sections))


def test_the_example_configs_are_valid(tmp_path):
    shipped = (ROOT / "systemd/rdmabenchd.conf").read_text()
    in_the_page = re.search(r"^\.EX\n(.*)^\.EE", page("rdmabenchd.conf.5"), re.M | re.S)[1]
    for name in ("token", "read-token"):
        run(DAEMON, "--make-token", tmp_path / name)
    for name in ("ibnetdiscover.txt", "dump_fts.txt"):
        shutil.copy(ROOT / "tests/topology" / name, tmp_path)
    for text in (shipped, re.sub(r"^#(?=\S)", "", shipped, flags=re.M), in_the_page):
        (tmp_path / "conf").write_text(text)
        assert run(DAEMON, "--config", tmp_path / "conf", "--check-config") == (
            "The config is valid.\n")
