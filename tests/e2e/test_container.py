"""The Dockerfile, built and run by buildah on a Debian base that is made here."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.e2e.rig.cache import run
from tests.e2e.rig.initramfs import busybox
from tests.e2e.rig.rootfs import copy_debian
from tests.support.cli import json_lines
from tests.support.logs import GPF_LOG, GPF_TITLE, ROOT
from tests.support.manual import example
from tests.support.waiting import DEADLINE_S, wait_until

STATE = "/var/lib/oopswatch"
ISOLATION = "--isolation=chroot"  # Needs no container runtime, and so works inside a container.


class Container:
    """Does what `docker run` would with the image's settings, which buildah leaves to us."""

    def __init__(self, buildah, folder):
        self.config = json.loads(run(*buildah, "inspect", "app"))["Docker"]["config"]
        self.etc, self.consoles, self.volume = (folder / name for name in ("etc", "in", "volume"))
        name = run(*buildah, "from", "--pull-never", "app").strip()
        # Or buildah would mount a volume of its own there, over ours or under it, by chance.
        run(*buildah, "config", f"--volume={STATE}-", name)
        run("cp", "--archive", run(*buildah, "mount", name).strip() + STATE, self.volume)
        self.etc.mkdir()
        self.consoles.mkdir()
        mounts = (
            f"{self.etc}:/etc/oopswatch:ro",
            f"{self.consoles}:/consoles:ro",
            f"{self.volume}:{STATE}",
        )
        self._run = (
            *buildah,
            "run",
            ISOLATION,
            *(f"--volume={each}" for each in mounts),
            name,
            "--",
        )

    def oopswatch(self, *arguments):
        return run(*self._run, *self.config["Entrypoint"], *arguments)

    @contextmanager
    def running(self):
        """The default command, in a network of its own with nothing but loopback."""
        script = f'{busybox()} ip link set lo up && exec "$@"'
        command = (*self._run, *self.config["Entrypoint"], *self.config["Cmd"])
        isolated = ("unshare", "--net", "sh", "-c", script, "sh", *command)
        with subprocess.Popen(isolated, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as outer:
            first_line = outer.stderr.readline()
            assert b"watching" in first_line, first_line + outer.stderr.read()
            daemon = innermost(outer.pid)
            try:
                yield daemon
            finally:
                os.kill(daemon, signal.SIGTERM)
            assert outer.wait(DEADLINE_S) == 0

    def health(self, daemon):
        """The health check's exit status and output."""
        kind, *check = self.config["Healthcheck"]["Test"]
        assert kind == "CMD"
        command = ("nsenter", "--net", f"--target={daemon}", *self._run, *check)
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout


def innermost(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [child for path in lists for child in path.read_text().split()]
    return innermost(int(children[0])) if children else pid


@pytest.fixture
def buildah(tmp_path):
    """The command, with a store of its own that is left empty and unmounted."""
    storage = tmp_path / "storage"
    yield (buildah := ("buildah", f"--root={storage}", f"--runroot={storage}/run"))
    run(*buildah, "rm", "--all")
    run(*buildah, "rmi", "--all")


@pytest.fixture
def container(buildah, tmp_path):
    base = run(*buildah, "from", "scratch").strip()
    copy_debian(Path(run(*buildah, "mount", base).strip()))
    run(*buildah, "config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", base)
    run(*buildah, "commit", "--rm", base, "base")
    options = (ISOLATION, "--pull-never", "--format=docker", "--build-arg=BASE=localhost/base")
    run("unshare", "--net", *buildah, "build", *options, "--tag=app", ROOT)
    return Container(buildah, tmp_path)


def test_the_image_watches_as_a_plain_user_and_keeps_its_state(container):
    assert list(container.config["Volumes"]) == [STATE]
    settings = example("install.md", "Run", "toml") + '[[source]]\nsource = "/consoles/board"\n'
    (container.etc / "oopswatch.toml").write_text(settings)

    with container.running() as daemon:
        assert Path(f"/proc/{daemon}").stat().st_uid == 9797
        wait_until(lambda: "/consoles/board" in container.health(daemon)[1])
        assert container.health(daemon)[0] == 1
        (container.consoles / "board").touch()
        wait_until(lambda: container.health(daemon)[0] == 0)
        (container.consoles / "vm.log").write_bytes(GPF_LOG.read_bytes())
        wait_until(lambda: GPF_TITLE in container.oopswatch("bugs"))

    with container.running() as daemon:
        wait_until(lambda: container.health(daemon)[0] == 0)
    [bug] = json_lines(container.oopswatch("bugs", "--format", "json"))
    assert (bug["title"], bug["count"]) == (GPF_TITLE, 1)
    assert list(container.volume.iterdir())
