"""A short, whole WARNING, for the tests that need a crash in some function."""

WRITE = ("lab_write", "vfs_write")


def warning_text(
    function, callers=WRITE, *, at="drivers/lab.c:10", message="", modules="", kernel="6.1.0"
):
    """The report of a WARN in `function`. A function in a module is given as `name [module]`."""
    lines = (
        "------------[ cut here ]------------",
        message,
        f"WARNING: CPU: 0 PID: 34 at {at} {symbol(function)}",
        modules and f"Modules linked in: {modules}",
        f"CPU: 0 PID: 34 Comm: busybox Not tainted {kernel}{'' if '#' in kernel else ' #1'}",
        f"RIP: 0010:{symbol(function)}",
        "Call Trace:",
        " <TASK>",
        *(f" {symbol(each)}" for each in callers),
        " </TASK>",
        "---[ end trace 0000000000000000 ]---",
    )
    return "".join(f"{line}\n" for line in lines if line)


def symbol(frame):
    """A function as a stack shows it."""
    name, space, module = frame.partition(" ")
    return f"{name}+0x19/0x40{space}{module}"
