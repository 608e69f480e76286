"""Small console logs, with a crash in any function."""

from tempfile import NamedTemporaryFile

from tests.support.cli import oopswatch

BANNER = "Linux version 6.1.0 (builder@host) (gcc (Debian 12.2.0-14) 12.2.0, GNU ld 2.40) #1 SMP\n"
BOOT = f"{BANNER}Kernel command line: console=ttyS0 panic=-1\n"
PANIC = (
    "Kernel panic - not syncing: Fatal exception\n"
    "---[ end Kernel panic - not syncing: Fatal exception ]---\n"
)
_TASK = "CPU: 0 PID: 34 Comm: sh Not tainted 6.1.0 #1\n"
_END = "---[ end trace 0000000000000000 ]---\n"


def on_log(log, *arguments):
    """The result of a command that is given a file with this text."""
    with NamedTemporaryFile("w") as file:
        print(log, end="", file=file, flush=True)
        return oopswatch(*arguments, file.name)


def saved(log, *options):
    """A log's crashes as the JSON that `parse` writes."""
    return on_log(log, "parse", "--format", "json", *options).stdout


def _trace(*functions):
    functions = (*functions, "vfs_write", "do_syscall_64", "entry_SYSCALL_64_after_hwframe")
    frames = "".join(f" {function}+0x9/0x40\n" for function in functions)
    return f"Call Trace:\n <TASK>\n{frames} </TASK>\n"


def gpf(function):
    return (
        "general protection fault: 0000 [#1] SMP\n"
        f"{_TASK}RIP: 0010:{function}+0x1/0x20\n{_trace()}{_END}"
    )


def kasan(function):
    rule = "=" * 66 + "\n"
    return (
        f"{rule}BUG: KASAN: use-after-free in {function}+0x9/0x40\n"
        f"Read of size 8 at addr ffff888001234560 by task sh/34\n\n{_TASK}"
        f"{_trace('dump_stack_lvl', 'kasan_report', function)}{rule}"
    )
