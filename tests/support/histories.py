"""Real git repositories with a made-up kernel history."""

import subprocess

from tests.support.reports import warning_text


class History:
    """A repository on its `master` branch."""

    def __init__(self, path):
        self.path = path
        path.mkdir(exist_ok=True)
        self.git("init", "-q", "-b", "master")
        self.commit("Linux 6.1", {"Makefile": "VERSION = 6\n"}, tag="v6.1")

    def git(self, *arguments):
        identity = ("-c", "user.name=A Developer", "-c", "user.email=developer@example.org")
        command = ["git", "-C", self.path, *identity, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    def commit(self, message, files=None, tag=None):
        for name, text in (files or {}).items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        if tag:
            self.git("tag", "-a", "-m", tag, tag)
        return self.git("rev-parse", "HEAD")

    def backport(self, commit, base, tag):
        """Release a copy of a commit on the stable branch that `base` is the last tag of."""
        subject, _, body = self.git("log", "-1", "--format=%B", commit).partition("\n")
        self.git("checkout", "-q", "--detach", base)
        copy = self.commit(f"{subject}\n\ncommit {commit} upstream.\n{body}", tag=tag)
        self.git("checkout", "-q", "master")
        return copy


def gizmo_bug(function="gizmo_release", callers=("gizmo_close", "gizmo_unbind"), kernel="6.1.0"):
    """A WARN in a driver, reached through close()."""
    frames = (*callers, "__fput", "task_work_run", "do_syscall_64")
    return warning_text(function, frames, at="drivers/misc/gizmo.c:4", kernel=kernel)


def fix_quoting(report, subject="gizmo: drop the last reference once"):
    """A commit message that quotes a report, indented as developers do."""
    quoted = "".join(f"  {line}\n" for line in report.splitlines())
    return f'{subject}\n\nClosing it during unbind gives:\n\n{quoted}\nFixes: 0123456789ab ("x")\n'
