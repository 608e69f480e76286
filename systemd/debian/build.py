"""Builds the Debian package into a folder, for the Python of the system that builds it.

Debian lacks some dependencies and has others too old, so the package brings the pinned ones, in a
folder that no other program imports from.
"""

import gzip
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from email.utils import formatdate
from pathlib import Path

HERE = Path(__file__).resolve().parent
CLONE = HERE.parents[1]
PYTHON = "/usr/bin/python3"
LIBRARY = "usr/lib/oopswatch"
DOCS = "usr/share/doc/oopswatch"

COMMAND = f"""#!{PYTHON} -IS
import sys

sys.path.insert(0, "/{LIBRARY}")

from oopswatch.cli import main

main(prog_name="oopswatch")
"""
COMPLETIONS = {
    "bash": "usr/share/bash-completion/completions/oopswatch",
    "zsh": "usr/share/zsh/vendor-completions/_oopswatch",
    "fish": "usr/share/fish/vendor_completions.d/oopswatch.fish",
}
USER = 'u oopswatch - "Kernel crash watcher" /var/lib/oopswatch\n'
COPYRIGHT = f"""Copyright the oopswatch authors.

Licensed under the Apache License, version 2.0: see /usr/share/common-licenses/Apache-2.0.
Each library in /{LIBRARY} has its own licence in its .dist-info folder there.
"""


def run(*command: str | Path, **environment: str) -> str:
    """The output of a command that must succeed."""
    return subprocess.check_output(command, text=True, env=os.environ | environment)


def write(path: Path, text: str, mode: int = 0o644) -> None:
    """Write a file, compressed if its name says so."""
    path.parent.mkdir(parents=True, exist_ok=True)
    data = text.encode()
    path.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)
    path.chmod(mode)


def install_library(library: Path) -> None:
    """Put oopswatch and its dependencies in a folder, with no programs and no debug symbols."""
    pip = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--python", PYTHON)
    pinned = ("--constraint", CLONE / "constraints.txt", f"{CLONE}[gce,nats]")
    run(*pip, "install", "--quiet", "--no-compile", "--target", library, *pinned)
    shutil.rmtree(library / "bin")
    for file in library.glob("*.dist-info/direct_url.json"):
        file.unlink()
    for file in library.rglob("*"):
        file.chmod(0o755 if file.is_dir() else 0o644)
        if file.suffix == ".so":
            run("strip", "--strip-unneeded", file)


def installed(library: Path, *arguments: str, **environment: str) -> str:
    """The output of the command as it will be installed."""
    command = COMMAND.replace(f"/{LIBRARY}", str(library))
    return run(PYTHON, "-ISB", "-c", command, *arguments, **environment)


def manual_page(library: Path, version: str) -> str:
    """The help of the command and of each subcommand, in roff."""

    def verbatim(text: str) -> str:
        escaped = text.replace("\\", r"\e").replace("-", r"\-")
        return ".nf\n" + re.sub(r"(?m)^(?=[.'])", r"\\&", escaped) + ".fi\n"

    overview = installed(library, "--help")
    commands = "".join(
        f".SS {name}\n{verbatim(installed(library, name, '--help'))}"
        for name in re.findall(r"(?m)^  ([a-z][a-z-]+)  ", overview)
    )
    return (
        f'.TH OOPSWATCH 1 "" "oopswatch {version}"\n'
        ".SH NAME\noopswatch \\- watch Linux kernel consoles and announce each new bug once\n"
        f".SH SYNOPSIS\n{verbatim(overview)}.SH COMMANDS\n{commands}"
        ".SH FILES\n.TP\n/etc/oopswatch/oopswatch.toml\nThe service's configuration.\n"
        ".TP\n/var/lib/oopswatch\nThe service's state.\n"
        f".TP\n/{DOCS}\nThe manual. Start with servers.md.\n"
    )


def build(root: Path, folder: Path) -> None:
    """Lay the package out in `root`, and pack it into `folder`."""
    version = tomllib.loads((CLONE / "pyproject.toml").read_text())["project"]["version"]
    name = os.environ.get("DEBFULLNAME", "oopswatch maintainers")
    maintainer = f"{name} <{os.environ.get('DEBEMAIL', 'oopswatch@example.org')}>"
    install_library(library := root / LIBRARY)
    write(root / "usr/bin/oopswatch", COMMAND, 0o755)
    files = {
        "etc/oopswatch/oopswatch.toml": (HERE / "oopswatch.toml").read_text(),
        "lib/systemd/system/oopswatch.service": (HERE.parent / "oopswatch.service").read_text(),
        "usr/lib/sysusers.d/oopswatch.conf": USER,
        "usr/share/man/man1/oopswatch.1.gz": manual_page(library, version),
        f"{DOCS}/copyright": COPYRIGHT,
        f"{DOCS}/changelog.gz": f"oopswatch ({version}) unstable; urgency=medium\n\n"
        f"  * Version {version}.\n\n -- {maintainer}  {formatdate(localtime=True)}\n",
        **{f"{DOCS}/{page.name}": page.read_text() for page in CLONE.glob("docs/*.md")},
        **{
            path: installed(library, _OOPSWATCH_COMPLETE=f"{shell}_source")
            for shell, path in COMPLETIONS.items()
        },
        "DEBIAN/conffiles": "/etc/oopswatch/oopswatch.toml\n",
    }
    for path, text in files.items():
        write(root / path, text)
    for script in ("postinst", "prerm", "postrm"):
        write(root / "DEBIAN" / script, (HERE / script).read_text(), 0o755)
    minor = int(run(PYTHON, "-c", "import sys; print(sys.version_info.minor)"))
    fields = {
        "version": version,
        "architecture": run("dpkg", "--print-architecture").strip(),
        "maintainer": maintainer,
        "size_kb": run("du", "-sk", root).split()[0],
        "minor": minor,
        "next_minor": minor + 1,
    }
    write(root / "DEBIAN/control", (HERE / "control").read_text().format_map(fields))
    folder.mkdir(exist_ok=True)
    print(run("dpkg-deb", "--root-owner-group", "-Zxz", "-z1", "--build", root, folder), end="")


if __name__ == "__main__":
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as temporary:
        build(Path(temporary) / "root", Path(sys.argv[1]))
