"""The `oopswatch` command: argument handling and terminal output."""

import atexit
import gc
import os
import signal
import sys
from importlib import import_module

import click

from oopswatch.cli.terminal import KILLED_BY

COMMANDS = {
    "parse": "logs.parse:parse",
    "watch": "watch:watch",
    "run": "logs.run:run",
    "diff": "logs.diff:diff",
    "report": "logs.report:report",
    "bugs": "bugs.bugs:bugs",
    "show": "bugs.bugs:show",
    "crashes": "bugs.bugs:crashes",
    "mute": "bugs.triage:mute",
    "unmute": "bugs.triage:unmute",
    "resolve": "bugs.triage:resolve",
    "reopen": "bugs.triage:reopen",
    "note": "bugs.triage:note",
    "link": "bugs.triage:link",
    "retitle": "bugs.triage:retitle",
    "merge": "bugs.triage:merge",
    "split": "bugs.triage:split",
    "delete": "bugs.triage:delete",
    "undo": "bugs.triage:undo",
    "stats": "bugs.stats:stats",
    "import": "bugs.import_logs:import_logs",
    "consoles": "consoles:consoles",
    "tail": "consoles:tail",
    "deliveries": "deliveries:deliveries",
    "resend": "deliveries:resend",
    "check-config": "check_config:check_config",
    "test-alert": "test_alert:test_alert",
    "index": "index:index",
}
"""Each command's `module:function` in this package, in the order that --help lists them."""

_GC_ALLOCATIONS = 100_000


class _LazyGroup(click.Group):
    """Imports only the command that runs, so that `parse` never pays for the daemon."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, function = COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), function)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand as error:
            raise click.NoSuchCommand(error.command_name, possibilities=COMMANDS, ctx=ctx) from None

    def invoke(self, ctx: click.Context) -> object:
        # Tables and tokens hold no cycles. Searching them took a sixth of a short command's time.
        gc.set_threshold(_GC_ALLOCATIONS)
        atexit.register(gc.freeze)
        # click would exit with 1, which a script would take for `--fail-on` being met.
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            raise SystemExit(KILLED_BY + signal.SIGINT) from None
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # For the last flush.
            raise SystemExit(KILLED_BY + signal.SIGPIPE) from None


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="oopswatch", message="oopswatch %(version)s")
def main() -> None:
    """Watch Linux kernel consoles and announce each new bug once, with a clean report."""
