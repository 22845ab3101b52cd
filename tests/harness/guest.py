"""Daemons in the lab's guests. Starting one is slow, so they stay up from test to test."""

import http.client
import json
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from lab import Lab, LabError, Link, Node, Process
from lab.node import write_script

from .api import FINAL_STATES, Api, Reply
from .daemon import STOP_TIMEOUT_S, TOKEN, check_exit
from .paths import DAEMON
from .waiting import wait_until

HOME = "/run/rdmabench-test"


class GuestApi(Api):
    """Notes `connect: cm`, after which the last device cannot be removed from under a daemon."""

    used_cm = False

    def post(self, path: str, body: Any = None, **query: Any) -> Reply:
        self.used_cm |= isinstance(body, dict) and body.get("connect") == "cm"
        return super().post(path, body, **query)

    def host_info(self) -> Any:
        return self.await_devices()

    def await_devices(self) -> Any:
        """A guest that is short of CPU can outlast the daemon's patience with a device that has
        changed. Returns the host's description."""

        def answered() -> Any:
            host = Api.host_info(self)
            errors = [device["error"] for device in host["devices"] if device["error"]]
            assert all("does not answer yet" in error for error in errors), errors
            return None if errors else host

        return wait_until(answered, what="every device to answer", interval=0.5)


class GuestDaemon:
    """Has Daemon's controls. After a test that used any of them, the next gets a new daemon."""

    token_file = f"{HOME}/token"
    config_file = f"{HOME}/rdmabenchd.conf"
    state_dir = f"{HOME}/state"

    def __init__(self, node: Node) -> None:
        self.node = node
        self.name = node.name
        self.address = node.name  # what another daemon takes as `peer`
        self.api = GuestApi(node.api_port, TOKEN)
        self._process: Process | None = None
        self._last_process: Process | None = None
        self._disturbed = False
        node.run(f"rm -rf {HOME}")

    @property
    def pid(self) -> int:
        assert self._process, f"{self.name}'s daemon is not running"
        return self._process.pid

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def link(self, rail: int = 0) -> Link:
        return self.node.link(rail)

    def log(self) -> str:
        return self._last_process.output() if self._last_process else ""

    def resources(self, kind: str) -> list[dict[str, object]]:
        """What the kernel says that processes hold: "qp", "cq", "mr", "pd", "srq" or "cm_id"."""
        rows = json.loads(self.node.run(f"rdma -j resource show {kind}") or "[]")
        return [row for row in rows if row.get("pid")]

    def start(self, config: str | None = None, token: str = TOKEN, wrapper: str = "",
              listen: str = "0.0.0.0:14791") -> None:
        """`config` is the config file's text; `wrapper` a command such as "prlimit ..."."""
        assert self._process is None, f"{self.name}'s daemon is already running"
        assert DAEMON.exists(), f"{DAEMON} is missing; `./dev build` makes it"
        script = f"mkdir -p {self.state_dir}\n" + write_script(self.token_file, token + "\n")
        command = [str(DAEMON), "--listen", listen, "--token-file", self.token_file,
                   "--state-dir", self.state_dir]
        if config is not None:
            script += write_script(self.config_file, config)
            command += ["--config", self.config_file]
        process = self.node.spawn(f"{script}exec {wrapper} {shlex.join(command)}", keep=True)
        self._process = self._last_process = process
        self._disturbed = True
        self.api.token = token

        def listening() -> bool:
            log = process.output()
            if "listening on" not in log and process.status() is not None:
                self._process = None
                raise AssertionError(f"{self.name}'s daemon exited:\n{process.output()}")
            return "listening on" in log

        wait_until(listening, 120, f"{self.name}'s daemon to listen", interval=0.3)

    def stop(self) -> None:
        """SIGTERM must end the daemon cleanly. Does nothing after stop() or kill()."""
        if self._process is None:
            return
        process = self._process
        try:
            self.node.try_run(f"kill -TERM {process.pid}; kill -CONT {process.pid}")
            status = process.wait(STOP_TIMEOUT_S)
        finally:
            self.kill()
        check_exit(status, process.output())

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process = None
        self._disturbed = True

    def restart(self, config: str | None = None, token: str = TOKEN, wrapper: str = "",
                listen: str = "0.0.0.0:14791") -> None:
        self.stop()
        self.start(config, token, wrapper, listen)

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def reload(self) -> None:
        self._signal(signal.SIGHUP)

    def ensure_running(self) -> None:
        if self._process is None:
            self.start()
            self._disturbed = False

    def settle(self) -> None:
        """Stops the daemon unless it is as the next test expects: plain, alive and idle."""
        if self._process and (self._disturbed or not self._is_idle()):
            self.stop()

    def _is_idle(self) -> bool:
        try:
            page = self.api.get("/v1/tests").expect(200)
        except (OSError, http.client.HTTPException):
            return False
        return (all(test["state"] in FINAL_STATES for test in page["tests"])
                and "pings" not in self.node.run(f"cat /proc/{self.pid}/task/*/comm || true"))

    def _signal(self, number: signal.Signals) -> None:
        assert self._process, f"{self.name}'s daemon is not running"
        self._disturbed = True
        self._process.send_signal(number)


class LabHosts(Lab):
    """The lab, with a daemon in each guest that asks for one."""

    def __init__(self) -> None:
        super().__init__()
        self._daemons: dict[int, GuestDaemon] = {}

    def daemons(self, count: int = 2) -> list[GuestDaemon]:
        nodes = self.nodes(count)
        for node in nodes:
            if node.number not in self._daemons:
                self._daemons[node.number] = GuestDaemon(node)
        daemons = [self._daemons[node.number] for node in nodes]
        with ThreadPoolExecutor() as pool:
            list(pool.map(GuestDaemon.ensure_running, daemons))
        return daemons

    def power_off(self, number: int) -> None:
        super().power_off(number)
        self._daemons.pop(number, None)

    def _reset_guests(self) -> None:
        renewed = [daemon for daemon in self._daemons.values() if daemon.node.is_altered]
        try:
            self._let_go_of_devices()
            super()._reset_guests()
        finally:
            with ThreadPoolExecutor() as pool:
                list(pool.map(GuestDaemon.settle, self._daemons.values()))
        for daemon in renewed:
            if daemon.is_running:
                daemon.api.await_devices()

    def _let_go_of_devices(self) -> None:
        """Any daemon may have been the peer of one that used the connection manager."""
        if any(daemon.api.used_cm for daemon in self._daemons.values()):
            self.stop_daemons()
            for daemon in self._daemons.values():
                daemon.api.used_cm = False

    def stop_daemons(self) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(GuestDaemon.stop, self._daemons.values()))

    def logs(self) -> dict[str, str]:
        logs = {f"{name} console": text for name, text in self.consoles().items()}
        for daemon in self._daemons.values():
            try:
                logs[f"{daemon.name} daemon"] = daemon.log()
            except LabError as error:
                logs[f"{daemon.name} daemon"] = str(error)
        return logs
