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


def make_certificate(stem: Path) -> str:
    """Makes STEM.crt, self-signed for 127.0.0.1, and STEM.key. Returns the lines of [tls]."""
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={stem.name}", "-addext",
                    "subjectAltName=IP:127.0.0.1", "-keyout", f"{stem}.key", "-out", f"{stem}.crt"],
                   check=True, capture_output=True)
    return f"[tls]\ncertificate = {stem}.crt\nkey = {stem}.key\nca = {stem}.crt\n"
