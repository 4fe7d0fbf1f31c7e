"""The container image, put together from what the Dockerfile says and this machine's /usr."""

import json
import re
import shutil
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
DOCKERFILE = (CHECKOUT / "Dockerfile").read_text()
USER = 999


def run(*command):
    subprocess.run([str(word) for word in command], check=True)


def instruction(name):
    return re.findall(rf"^{name} (.*)$", DOCKERFILE, re.M)


ENVIRONMENT = dict(line.split("=", 1) for line in instruction("ENV"))
ENVIRONMENT["PATH"] = "/usr/local/bin:/usr/bin:/bin"
COMMAND = json.loads(instruction("ENTRYPOINT")[0]) + json.loads(instruction("CMD")[0])


def bind(source, target, read_only=True):
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
    elif not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch()
    run("mount", "--no-mtab", "--rbind", source, target)
    if read_only:
        seal(target)


def seal(target):
    run("mount", "--no-mtab", "--options", "remount,bind,ro", target)


def unpack(root, binary, names):
    """Makes `root` a container's file system. `names` is the folder whose file `hosts` stands in for DNS."""
    root.mkdir(parents=True)
    bind(root, root, read_only=False)
    bind(Path("/usr"), root / "usr")
    for name in ("bin", "lib", "lib64", "sbin"):
        (root / name).symlink_to(f"usr/{name}")
    for name in ("proc", "dev/null", "dev/urandom"):
        bind(Path("/", name), root / name, read_only=False)
    (root / "local/bin").mkdir(parents=True)
    bind(root / "local", root / "usr/local", read_only=False)
    bind(binary, root / "usr/local/bin/leveret")
    for target, link in re.findall(r"ln -s (\S+) /(\S+)", DOCKERFILE):
        (root / link).symlink_to(target)
    for source, target in re.findall(r"^COPY (packaging/\S+) /(\S+)", DOCKERFILE, re.M):
        (root / target.rpartition("/")[0]).mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / source, root / target)
    seal(root / "usr/local")
    (root / "etc/nsswitch.conf").write_text("hosts: files\n")
    (root / "etc/host.conf").write_text("multi on\n")
    (root / "etc/hosts").symlink_to("/names/hosts")
    bind(names, root / "names")
