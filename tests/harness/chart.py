"""The Helm chart, rendered or installed."""

import base64
import json
import subprocess
from pathlib import Path
from typing import Any

import yaml

from .kubernetes import Cluster, Object, try_tool
from .paths import ROOT

CHART = ROOT / "contrib/kubernetes/rdmabench"
RELEASE = "rdmabench"
IMAGE = "registry.example/rdmabench:0.1.0"
MONITORS = {"PodMonitor": "v1", "PrometheusRule": "v1", "ScrapeConfig": "v1alpha1"}
Objects = dict[str, Object]  # by KIND/NAME


def helm(home: Path, namespace: str, *command: str,
         **values: Any) -> subprocess.CompletedProcess[str]:
    return try_tool(home, "helm", *command, RELEASE, CHART, "--namespace", namespace, "--values=-",
                    text=json.dumps({"image": IMAGE, **values}))


def _by_name(manifest: str) -> Objects:
    return {f"{each['kind']}/{each['metadata']['name']}": each
            for each in yaml.safe_load_all(manifest) if each}


def render(home: Path, namespace: str = "rdmabench", **values: Any) -> Objects:
    done = helm(home, namespace, "template", **values)
    assert done.returncode == 0, done.stderr
    return _by_name(done.stdout)


def try_install(cluster: Cluster, namespace: str,
                **values: Any) -> subprocess.CompletedProcess[str]:
    """Installs or upgrades. Helm would wait in vain for a hook's Job, so it makes none."""
    return helm(cluster.home, namespace, "upgrade", "--install", "--create-namespace", "--no-hooks",
                **values)


def install(cluster: Cluster, namespace: str, **values: Any) -> Objects:
    done = try_install(cluster, namespace, **values)
    assert done.returncode == 0, done.stderr
    return _by_name(cluster.run("helm", "get", "manifest", RELEASE, "--namespace", namespace))


def files_of(source: Object) -> dict[str, str]:
    """Of a ConfigMap or a Secret."""
    return {name: base64.b64decode(text).decode() if source["kind"] == "Secret" else text
            for name, text in source["data"].items()}


def pod_of(workload: Object) -> Any:
    return workload["spec"]["template"]["spec"]


def define_monitors(cluster: Cluster) -> None:
    """The Prometheus Operator's kinds, without its schemas."""
    group = "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    cluster.apply(*({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.{group}"},
        "spec": {"group": group, "scope": "Namespaced",
                 "names": {"kind": kind, "plural": f"{kind.lower()}s"},
                 "versions": [{"name": version, "served": True, "storage": True, "schema": schema}]}
    } for kind, version in MONITORS.items()))
    cluster.run("kubectl", "wait", "--for=condition=Established", "--timeout=120s", "crd", "--all")
