"""Which machine a crash or a boot is of. Alerts, actions, counts and the hub all go by this."""

from functools import lru_cache

from oopswatch.text.hosts import is_address, is_stock_name


@lru_cache(maxsize=4096)
def machine_of(
    named: str | None, host: str | None, console: str | None, edge: str | None = None
) -> str:
    """A machine's one name.

    `named` is what the console's settings or source call it, and `host` what its text does. On a
    hub, `console` starts with the name of its `edge`.

    A real name holds across a fleet. An address or a stock name holds only within its console,
    or within its edge if it was given to join consoles, as `kmsg:` and `pstore:` do.
    """
    name = named or host or ""
    if name and not is_address(name) and not is_stock_name(name):
        return name
    console = console or ""
    is_its_console = console.endswith((f":{name}", f"/{name}"))
    if named and not (is_address(name) and (named == host or is_its_console)):
        return f"{edge}:{named}" if edge else named
    return console if is_its_console or not name else f"{console}/{name}"
