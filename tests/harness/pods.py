"""The image, and a pod's containers under runc in a lab guest, in place of a kubelet."""

import json
import os
import shlex
from pathlib import Path
from typing import Any

from lab import Node, Process
from lab.node import write_script

from .chart import Objects, files_of, pod_of
from .kubernetes import CACHE
from .paths import ROOT
from .release import fresh_clone, run

AS_ROOT = ["sudo"] * (os.geteuid() != 0)
BASE = CACHE / "rdmabench-systems/image-base"
SECCOMP = Path("/usr/share/containers/seccomp.json")  # CRI-O's default, which comes with buildah
MEMLOCK_BYTES = 65536  # the least that a runtime hands down
HOME = "/run/pods"
# In a mount namespace, so that the guest's other tests find no cgroups there.
RUNC = ("unshare --mount sh -c 'mount -t cgroup2 none /sys/fs/cgroup && "
        f"exec runc --root {HOME}/runc \"$@\"' runc")


def build_image(directory: Path) -> Path:
    """tests/kubernetes/build-image.sh says what the returned directory holds."""
    assert BASE.exists(), f"{BASE} is missing; `./dev test --full` makes it"
    image = directory / "image"
    image.mkdir()
    run(*AS_ROOT, ROOT / "tests/kubernetes/build-image.sh", BASE, image,
        cwd=fresh_clone(directory / "clone"))
    return image


def _seccomp(capabilities: list[str]) -> dict[str, Any]:
    facts = {*capabilities, "amd64"}

    def applies(rule: Any) -> bool:
        return (all(facts & set(some) for some in rule["includes"].values())
                and not any(facts & set(some) for some in rule["excludes"].values()))

    profile = json.loads(SECCOMP.read_text())
    return {**profile, "syscalls": list(filter(applies, profile["syscalls"]))}


def _bind(source: str, destination: str, read_only: bool) -> dict[str, Any]:
    return {"type": "bind", "source": source, "destination": destination,
            "options": ["rbind", "ro" if read_only else "rw"]}


class Pod:
    """Every pod has the guest's network. What it leaves in the guest goes with close()."""

    def __init__(self, node: Node, image: Path, objects: Objects, workload: str) -> None:
        self.node = node
        self._image = image
        self._objects = objects
        self._spec = pod_of(objects[workload])
        self._home = f"{HOME}/{workload.replace('/', '-')}"
        self._volumes = {each["name"]: self._make_volume(each) for each in self._spec["volumes"]}
        self._name = self._spec["containers"][0]["name"]

    def start(self) -> Process:
        """Runs the init containers, and starts the main one."""
        # The guest sees this machine's files without their capabilities.
        self.node.run(f"""cd {self._image}; getcap root/usr/sbin/rdmabenchd | grep -q . ||
            tar -x --xattrs --xattrs-include='*' -f daemon.tar -C root""")
        for container in self._spec.get("initContainers", []):
            self.node.run(self._run_script(container), 300)
        return self.node.spawn(self._run_script(self._spec["containers"][0]))

    def execute(self, *command: str) -> tuple[int, str]:
        """As `kubectl exec`."""
        return self.node.try_run(f"{RUNC} exec {self._name} {shlex.join(command)}", 300)

    def terminate(self) -> None:
        self.node.run(f"{RUNC} kill {self._name} TERM")

    def close(self) -> None:
        self.node.run(f"{RUNC} delete --force {self._name}; rm -rf {self._home}")

    def _make_volume(self, volume: Any) -> str:
        if "hostPath" in volume:
            assert volume["hostPath"]["type"] == "DirectoryOrCreate"
            self.node.run(f"mkdir -p {volume['hostPath']['path']}")
            return str(volume["hostPath"]["path"])
        path = f"{self._home}/{volume['name']}"
        script = f"mkdir -p {path}; chmod 777 {path}; cd {path}\n"
        if "emptyDir" not in volume:
            source = volume.get("projected") or volume["secret"]
            parts = source.get("sources") or [{"secret": {"name": source["secretName"]}}]
            script += "mkdir ..1; ln -s ..1 ..data\n"
            for part in parts:
                key = (f"Secret/{part['secret']['name']}" if "secret" in part
                       else f"ConfigMap/{part['configMap']['name']}")
                for name, text in files_of(self._objects[key]).items():
                    script += write_script(f"..1/{name}", text) + f"ln -s ..data/{name}\n"
            script += (f"chmod {source['defaultMode']:o} ..1/*\n"
                       f"chgrp {self._spec['securityContext']['fsGroup']} ..1/*\n")
        self.node.run(script)
        return path

    def _run_script(self, container: Any) -> str:
        bundle = f"{self._home}/bundle-{container['name']}"
        return (f"mkdir -p {bundle}\n"
                + write_script(f"{bundle}/config.json", json.dumps(self._oci_config(container)))
                + f"exec {RUNC} run --bundle {bundle} {container['name']} </dev/null")

    def _process(self, container: Any, security: Any, capabilities: list[str]) -> dict[str, Any]:
        settings = json.loads((self._image / "image.json").read_text())["OCIv1"]["config"]
        fields = {"spec.nodeName": self.node.name}
        env = {each["name"]: each.get("value") or fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
               for each in container.get("env", [])}
        words = container.get("command", settings["Entrypoint"]) + container.get("args", [])
        for name, value in env.items():
            words = [word.replace(f"$({name})", value) for word in words]
        return {
            "args": words, "cwd": "/",
            "env": ["PATH=/usr/sbin:/usr/bin:/sbin:/bin", *map("=".join, env.items())],
            "user": {"uid": security["runAsUser"], "gid": security["runAsGroup"],
                     "additionalGids": [security["fsGroup"]]},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
            "noNewPrivileges": not security.get("allowPrivilegeEscalation", True),
            "rlimits": [{"type": "RLIMIT_MEMLOCK", "soft": MEMLOCK_BYTES, "hard": MEMLOCK_BYTES}]}

    def _plugin_devices(self) -> list[dict[str, Any]]:
        rows = self.node.run("stat -c '%n %Hr %Lr %a' /dev/infiniband/*").splitlines()
        return [{"path": path, "type": "c", "major": int(major), "minor": int(minor),
                 "fileMode": int(mode, 8)} for path, major, minor, mode in map(str.split, rows)]

    def _oci_config(self, container: Any) -> dict[str, Any]:
        security = self._spec["securityContext"] | container["securityContext"]
        privileged = security.get("privileged", False)
        linux: dict[str, Any] = {
            "namespaces": [{"type": kind} for kind in ("pid", "ipc", "mount", "cgroup")],
            "resources": {"devices": [{"allow": privileged, "access": "rwm"}]}}
        if privileged:
            names = self.node.run("setpriv --list-caps").upper().split()
        else:
            assert security["capabilities"]["drop"] == ["ALL"]
            names = security["capabilities"].get("add", [])
        capabilities = [f"CAP_{name}" for name in names]
        if not privileged:
            linux["seccomp"] = _seccomp(capabilities)
            linux["readonlyPaths"] = ["/proc/sys"]
        if any("/" in name for name in container["resources"].get("limits", {})):
            linux["devices"] = self._plugin_devices()
            linux["resources"]["devices"] += [{**device, "allow": True, "access": "rwm"}
                                              for device in linux["devices"]]
        mounts = [{"destination": "/proc", "type": "proc", "source": "proc"},
                  {"destination": "/dev", "type": "tmpfs", "source": "tmpfs",
                   "options": ["mode=755"]},
                  {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]},
                  {"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup",
                   "options": ["ro"]},
                  _bind("/etc/hosts", "/etc/hosts", True)]
        mounts += [_bind(self._volumes[each["name"]], each["mountPath"], "readOnly" in each)
                   for each in container["volumeMounts"]]
        return {"ociVersion": "1.0.2", "linux": linux, "mounts": mounts,
                "root": {"path": f"{self._image}/root",
                         "readonly": security["readOnlyRootFilesystem"]},
                "process": self._process(container, security, capabilities)}
