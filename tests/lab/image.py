"""What a guest boots: Debian's kernel, unpacked into a cache, and a small initrd."""

import hashlib
import lzma
import os
import re
import shutil
import tempfile
from pathlib import Path

from .errors import LabError, run_tool, say

KERNEL_PACKAGE = os.environ.get("RDMABENCH_LAB_KERNEL", "linux-image-6.12-amd64")
MODULES = [
    "virtio_pci", "virtio_net", "9pnet_virtio", "9p", "overlay", "crc32_generic", "rdma_rxe",
    "rdma_ucm", "sch_netem", "sch_prio", "cls_u32", "act_gact", "8021q", "macvlan", "vrf",
    "bonding", "veth",
]
HERE = Path(__file__).resolve().parent


def fetch_kernel() -> Path:
    """Returns a directory with `vmlinuz` and `modules/`, downloading them the first time."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rdmabench-lab"
    image = cache / f"{KERNEL_PACKAGE}-{hashlib.sha256(repr(MODULES).encode()).hexdigest()[:8]}"
    if image.exists():
        return image
    say(f"downloading {KERNEL_PACKAGE} into {cache} (about 100 MB, once)")
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as directory:
        work = Path(directory)
        run_tool("apt-get", "-qq", "download", _versioned_package(), cwd=work)
        run_tool("dpkg-deb", "-x", next(work.glob("*.deb")), work / "package")
        _pick_files(work / "package", work / "image")
        (work / "image").rename(image)
    return image


def _versioned_package() -> str:
    depends = run_tool("apt-cache", "depends", KERNEL_PACKAGE).decode()
    match = re.search(r"Depends: (linux-image-\S+)", depends)
    if not match:
        raise LabError(f"apt knows no kernel behind {KERNEL_PACKAGE}; run `apt-get update`")
    return match[1]


def _pick_files(package: Path, image: Path) -> None:
    """Keeps the kernel and the wanted modules, numbered in the order they must be loaded."""
    version = next((package / "lib/modules").iterdir()).name
    run_tool("/sbin/depmod", "-b", package, version)
    plan = run_tool("/sbin/modprobe", "-d", package, "-S", version, "--show-depends", "-a",
                    *MODULES).decode()
    (image / "modules").mkdir(parents=True)
    for number, path in enumerate(dict.fromkeys(re.findall(r"^insmod (\S+)", plan, re.M))):
        module = Path(path)
        data = module.read_bytes()
        target = image / "modules" / f"{number:02}-{module.name.removesuffix('.xz')}"
        target.write_bytes(lzma.decompress(data) if module.suffix == ".xz" else data)
    shutil.copy(package / f"boot/vmlinuz-{version}", image / "vmlinuz")


def pack_initrd(image: Path, secret: str, target: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        shutil.copytree(image / "modules", root / "modules")
        (root / "bin").mkdir()
        shutil.copy("/bin/busybox", root / "bin")
        shutil.copy(HERE / "guest-init.sh", root / "init")
        shutil.copy(HERE / "guest-shell.sh", root / "shell")
        (root / "secret").write_text(secret + "\n")
        names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
        target.write_bytes(
            run_tool("cpio", "-o", "-H", "newc", "-R", "0:0", cwd=root, stdin=names.encode()))
