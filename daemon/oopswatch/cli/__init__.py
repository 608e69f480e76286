"""The `oopswatch` command: argument handling and terminal output."""

import atexit
import gc
import os
import signal
import sys
from importlib import import_module

import click

from oopswatch.cli.terminal import KILLED_BY

_SECTIONS = {
    "Read saved logs, and test kernels": {
        "parse": "logs.parse:parse",
        "run": "logs.run:run",
        "diff": "logs.diff:diff",
    },
    "Watch consoles": {
        "watch": "watch:watch",
        "consoles": "consoles:consoles",
        "tail": "consoles:tail",
        "check-config": "check_config:check_config",
        "test-alert": "test_alert:test_alert",
        "deliveries": "deliveries:deliveries",
        "resend": "deliveries:resend",
    },
    "Look at stored bugs": {
        "bugs": "bugs.bugs:bugs",
        "show": "bugs.bugs:show",
        "crashes": "bugs.crashes:crashes",
        "stats": "bugs.stats:stats",
        "import": "bugs.import_logs:import_logs",
    },
    "Decide about bugs": {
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
    },
    "Take a bug to the source": {
        "fixes": "logs.fixes:fixes",
        "report": "logs.report:report",
        "index": "index:index",
    },
}
"""Each command's `module:function` in this package, as --help groups them."""

COMMANDS = {name: place for section in _SECTIONS.values() for name, place in section.items()}

_GC_ALLOCATIONS = 100_000
_HELP_MARGIN = 4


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

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        room = formatter.width - width - _HELP_MARGIN
        for heading, names in _SECTIONS.items():
            commands = ((name.ljust(width), self.get_command(ctx, name)) for name in names)
            rows = [(name, each.get_short_help_str(room)) for name, each in commands if each]
            with formatter.section(heading):
                formatter.write_dl(rows)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand as error:
            raise click.NoSuchCommand(error.command_name, possibilities=COMMANDS, ctx=ctx) from None

    def invoke(self, ctx: click.Context) -> object:
        # Tables and tokens hold no cycles, so collecting them only costs time.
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
