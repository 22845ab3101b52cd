"""Daemons with automatic TLS."""

import ssl
import subprocess
from pathlib import Path

from .daemon import Daemon
from .paths import DAEMON

AUTOMATIC_TLS = "[tls]\nautomatic = true\n"


def write_authority(token_file: Path) -> Path:
    """Brings fleet-ca.pem up to date, as the unit does, and returns its path."""
    subprocess.run([DAEMON, "--token-file", token_file, "--write-authority"], check=True)
    return token_file.with_name("fleet-ca.pem")


def trusting(authority: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=authority)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context


def use_tls(daemon: Daemon) -> Daemon:
    """Has the daemon's `api` speak TLS, and trust its present tokens' authorities."""
    daemon.api.tls = trusting(write_authority(daemon.token_file))
    return daemon
