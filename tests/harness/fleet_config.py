"""Daemons that know each other through [fleet] hosts."""

from collections.abc import Sequence

from .daemon import Daemon
from .waiting import wait_until

READ_TOKEN = "read-only-0123456789abcdef0123456789"
# Begins that section for a list whose hosts nothing may call by itself.
FLEET = "[mesh]\nenabled = false\n[fleet]\n"


def reconfigure(daemon: Daemon, config: str) -> None:
    """For a daemon that was started with a config. Returns once the new one is in force."""
    reloads = daemon.log().count("reloaded the config")
    daemon.config_file.write_text(config)
    daemon.reload()
    wait_until(lambda: daemon.log().count("reloaded the config") > reloads,
               what=f"{daemon.name} to reload", interval=0.005)


def form_fleet(daemons: Sequence[Daemon], more: str = "", hosts: str | None = None,
               mesh: bool = False) -> None:
    """Gives each a name, READ_TOKEN and the list of all, and then the config lines in `more`.

    The mesh is off unless asked for, so that a check or a probe is the only traffic.
    """
    hosts = " ".join(daemon.address for daemon in daemons) if hosts is None else hosts
    off = "" if mesh else "[mesh]\nenabled = false\n"
    for daemon in daemons:
        daemon.config_file.with_name("read-token").write_text(READ_TOKEN)
        reconfigure(daemon, f"host_name = {daemon.name}\n[fleet]\nhosts = {hosts}\n{off}"
                            f"[access]\nread_token_file = read-token\n{more}")
