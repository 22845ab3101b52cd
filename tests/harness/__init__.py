"""What the tests share: daemons on loopback and in the lab, and a client that checks replies."""

from .api import Api, Reply
from .daemon import TOKEN, Daemon
from .guest import GuestDaemon, LabHosts
from .paths import BUILD, CLIENT, DAEMON, ROOT
from .waiting import wait_until

__all__ = ["Api", "BUILD", "CLIENT", "DAEMON", "Daemon", "GuestDaemon", "LabHosts", "ROOT",
           "Reply", "TOKEN", "wait_until"]
