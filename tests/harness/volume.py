"""A mounted Secret or ConfigMap, written as the kubelet writes it."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path


def write_volume(directory: Path, files: Mapping[str, str]) -> Path:
    """Replaces all the files at once, by one link."""
    directory.mkdir(exist_ok=True)
    data = directory / "..data"
    old = data.resolve() if data.exists() else None
    new = Path(tempfile.mkdtemp(prefix="..2026_01_31_12_00_00.", dir=directory))
    for name, text in files.items():
        (new / name).write_text(text)
    (directory / "..data_tmp").symlink_to(new.name)
    (directory / "..data_tmp").replace(data)
    for name in files:
        if not (directory / name).is_symlink():
            (directory / name).symlink_to(f"..data/{name}")
    if old:
        shutil.rmtree(old)
    return directory
