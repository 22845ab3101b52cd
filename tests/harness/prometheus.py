"""Debian's Prometheus and promtool, on the files in contrib/."""

import json
import re
import subprocess
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import yaml

from .api import Reply
from .paths import ROOT
from .servers import free_ports, program, serving
from .waiting import wait_until

CONTRIB = ROOT / "contrib/prometheus"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def promtool(*arguments: str | Path, text: str = "") -> None:
    done = subprocess.run([program("promtool"), *arguments], input=text, text=True, timeout=120,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, f"promtool {arguments}: {done.stdout}\n{text}"


class Metrics:
    """A reply in the text format, which promtool has found clean."""

    def __init__(self, reply: Reply) -> None:
        assert reply.status == 200, reply.text
        promtool("check", "metrics", text=reply.text)
        lines = re.findall(r"^(\w+)(\{.*\})? (\S+)$", reply.text, re.MULTILINE)
        assert len({line[:2] for line in lines}) == len(lines), f"a series twice:\n{reply.text}"
        self._samples = [
            (name, {key: json.loads(text)
                    for key, text in re.findall(r'(\w+)=("(?:[^"\\]|\\.)*")', labels)},
             float(value)) for name, labels, value in lines]

    def labels(self, name: str) -> list[dict[str, str]]:
        return [labels for sample, labels, _ in self._samples if sample == name]

    def value(self, name: str, /, **wanted: str) -> float | None:
        """Of the one series that has these labels; None when there is none."""
        values = [value for sample, labels, value in self._samples
                  if sample == name and wanted.items() <= labels.items()]
        assert len(values) <= 1, f"{name} {wanted} matches {len(values)} series"
        return values[0] if values else None


@dataclass
class Prometheus:
    port: int

    def get(self, path: str, **query: str) -> Any:
        url = f"http://127.0.0.1:{self.port}/api/v1/{path}?{urlencode(query)}"
        with _DIRECT.open(url, timeout=60) as reply:
            return json.load(reply)["data"]

    def query(self, expression: str) -> Any:
        return self.get("query", query=expression)["result"]

    def alerts(self, *labels: str) -> list[tuple[str | None, ...]]:
        """The name and these labels of each alert that fires."""
        return [tuple(alert["labels"].get(label) for label in ("alertname", *labels))
                for alert in self.get("alerts")["alerts"] if alert["state"] == "firing"]


def _write_config(directory: Path, seeds: Sequence[str], token: str, interval_s: int,
                  addresses: Mapping[str, str], authority: Path | None, probes: bool) -> None:
    (directory / "token").write_text(token)
    text = (CONTRIB / "prometheus.yml").read_text()
    if probes:
        text = re.sub(r"^#(?=  )", "", text[text.index("global:"):], flags=re.MULTILINE)
    for shipped, own in (("node1:14791", seeds[0]), ("node2:14791", seeds[-1]),
                         ("/etc/prometheus/rdmabench-token", "token"),
                         ("/etc/rdmabenchd/fleet-ca.pem", str(authority))):
        text = text.replace(shipped, own)
    if not authority:  # as the file's comment says
        text = re.sub(r".*tls_config.*\n", "", text).replace("https", "http")
    config = yaml.safe_load(text)
    config["global"]["evaluation_interval"] = "1s"
    for job in config["scrape_configs"]:
        job["scrape_interval"] = job["scrape_timeout"] = f"{interval_s}s"
        job["relabel_configs"] = [
            {"source_labels": ["__address__"], "regex": name, "target_label": "__address__",
             "replacement": address} for name, address in addresses.items()]
        # Whatever is discovered, nothing beyond loopback is called.
        job["relabel_configs"].append(
            {"source_labels": ["__address__"], "regex": r"127\.0\.0\.1:\d+", "action": "keep"})
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    rules = (CONTRIB / "rdmabench-rules.yml").read_text()
    (directory / "rdmabench-rules.yml").write_text(re.sub(r"for: \d+m", "for: 2s", rules))


@contextmanager
def run_prometheus(directory: Path, seeds: Sequence[str], token: str, interval_s: int,
                   addresses: Mapping[str, str] | None = None,
                   authority: Path | None = None, probes: bool = False) -> Iterator[Prometheus]:
    """The shipped config and rules, sped up, with `seeds` as the daemons that list the fleet.

    `addresses` has the loopback address of each target that this machine cannot call by its name.
    Without `authority` the fleet has no TLS. `probes` adds the optional job.
    """
    _write_config(directory, seeds, token, interval_s, addresses or {}, authority, probes)
    server = Prometheus(*free_ports(1))
    log = directory / "prometheus.log"
    with serving(log, "prometheus", f"--config.file={directory}/prometheus.yml",
                 f"--storage.tsdb.path={directory}/data",
                 f"--web.listen-address=127.0.0.1:{server.port}"):
        wait_until(lambda: "Server is ready" in log.read_text(), what="Prometheus to start")
        yield server
