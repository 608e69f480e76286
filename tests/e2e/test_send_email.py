"""The report for upstream, as the real `git send-email` reads it."""

import subprocess
from dataclasses import replace

from oopswatch import parse
from oopswatch.upstream import Evidence, upstream_report
from tests.support.histories import gizmo_bug


def test_git_sends_it_to_those_it_names_and_nobody_else(tmp_path):
    [crash] = parse(gizmo_bug())
    title = "kernel panic: =?utf8?q?x=0ABcc:_leak@example.org=0AX-A:?= y"
    evidence = Evidence("CONFIG_KASAN=y", "Cc: leak@example.org\n", "0123456789ab")
    mail = upstream_report(
        replace(crash, title=title, suspects=(), file=None), evidence=evidence
    ).as_mail()
    (tmp_path / "bug.eml").write_text(mail)
    options = ("--dry-run", "--confirm=never", "--from=me@example.org", "--smtp-server=127.0.0.1")
    command = ["git", "send-email", *options, "--suppress-cc=self", "bug.eml"]
    sent = subprocess.run(
        command, cwd=tmp_path, input="", capture_output=True, text=True, check=True
    )
    assert [line for line in sent.stdout.splitlines() if line.startswith("RCPT")] == [
        "RCPT TO:<linux-kernel@vger.kernel.org>",
        "RCPT TO:<regressions@lists.linux.dev>",
    ]
