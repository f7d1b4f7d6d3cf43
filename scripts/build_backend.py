"""Builds the wheel, which holds the two programs and no Python. pip calls its hooks (PEP 517); `make dist` runs it.

Usage: build_backend.py BINARIES OUT    packs the programs that are already built in the folder BINARIES
"""

import base64
import hashlib
import importlib.util
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ["patois", "patois-trainer"]
TAG = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
WHEEL = f"Wheel-Version: 1.0\nGenerator: patois\nRoot-Is-Purelib: false\nTag: {TAG}\n"

Settings = dict[str, str] | None


def line_after(start: str, file: str) -> str:
    return next(line for line in (ROOT / file).read_text().splitlines() if line.startswith(start))[len(start) :]


def pinned(package: str) -> str:
    return f"{package}=={line_after(f'{package}==', 'scripts/requirements.txt')}"


VERSION = line_after("version = ", "Cargo.toml").strip('"')
NAME = f"patois-{VERSION}"


def metadata() -> bytes:
    fields = [
        "Metadata-Version: 2.2",
        "Name: patois",
        f"Version: {VERSION}",
        "Summary: Trains translation models for languages and dialects with little or no parallel text",
        "Requires-Python: >=3.10",
        f"Requires-Dist: {pinned('torch')}",
        "Description-Content-Type: text/markdown",
    ]
    return "\n".join([*fields, "", ""]).encode() + (ROOT / "README.md").read_bytes()


def pack(binaries: Path, out: Path) -> str:
    files: dict[str, bytes] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for program in PROGRAMS:
            subprocess.run(["strip", "-o", Path(scratch, program), binaries / program], check=True)
            files[f"{NAME}.data/scripts/{program}"] = Path(scratch, program).read_bytes()
    files[f"{NAME}.dist-info/METADATA"] = metadata()
    files[f"{NAME}.dist-info/WHEEL"] = WHEEL.encode()
    record = ""
    for name, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        record += f"{name},sha256={digest},{len(content)}\n"
    files[f"{NAME}.dist-info/RECORD"] = f"{record}{NAME}.dist-info/RECORD,,\n".encode()

    out.mkdir(parents=True, exist_ok=True)
    wheel = out / f"{NAME}-{TAG}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if "/scripts/" in name else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel.name


def own_torch() -> str:
    """Found without importing it, which takes seconds."""
    found = importlib.util.find_spec("torch")
    if found is None or found.origin is None:
        sys.exit(f"error: building Patois needs torch: run `pip install {pinned('torch')}`, or set LIBTORCH")
    return str(Path(found.origin).parent)


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    # Here, so that it is said before gigabytes are downloaded.
    if sys.platform != "linux":
        sys.exit("error: Patois runs on Linux only")
    for program, cure in [("cargo", "install Rust from https://rustup.rs"), ("c++", "install g++")]:
        if not shutil.which(program):
            sys.exit(f"error: building Patois needs `{program}`: {cure}, or install a wheel from `make dist`")
    needs = {"LIBTORCH": "torch", "PROTOC": "grpcio-tools"}
    return [pinned(package) for variable, package in needs.items() if not os.environ.get(variable)]


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings = None) -> str:
    folder = Path(metadata_directory, f"{NAME}.dist-info")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "METADATA").write_bytes(metadata())
    (folder / "WHEEL").write_text(WHEEL)
    return folder.name


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        protoc = Path(scratch, "protoc")
        protoc.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m grpc_tools.protoc "$@"\n')
        protoc.chmod(0o755)
        # Not the checkout's own target/, where a build against pip's passing torch would replace the developer's.
        target = ROOT / (os.environ.get("CARGO_TARGET_DIR") or Path(scratch, "target"))
        variables = {
            "CARGO_TARGET_DIR": str(target),
            "LIBTORCH": os.environ.get("LIBTORCH") or own_torch(),
            "PROTOC": os.environ.get("PROTOC") or str(protoc),
        }
        command = ["cargo", "build", "--release", "--locked", "--workspace", "--bins"]
        subprocess.run(command, cwd=ROOT, env=os.environ | variables, check=True)
        return pack(target / "release", Path(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    """Holds the files that git tracks."""
    tracked = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, check=True, capture_output=True, text=True).stdout
    with tarfile.open(Path(sdist_directory, f"{NAME}.tar.gz"), "w:gz") as archive:
        for name in filter(None, tracked.split("\0")):
            archive.add(ROOT / name, f"{NAME}/{name}")
        entry = tarfile.TarInfo(f"{NAME}/PKG-INFO")
        entry.size = len(metadata())
        archive.addfile(entry, io.BytesIO(metadata()))
    return f"{NAME}.tar.gz"


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(Path(sys.argv[2], pack(Path(sys.argv[1]), Path(sys.argv[2]))))
