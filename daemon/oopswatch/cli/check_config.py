"""`oopswatch check-config`: find the mistakes in a configuration file."""

from pathlib import Path

import click

from oopswatch.cli.options import PATH, config_option, configuration
from oopswatch.cli.terminal import complain, echo
from oopswatch.text import counted, printable


@click.command()
@click.argument("file", required=False, type=PATH)
@config_option
def check_config(file: Path | None, config_file: Path | None) -> None:
    """Check a configuration file, without starting anything.

    Name it as FILE, or with --config. The exit status is 2 if it has a mistake, such as a pattern
    that does not match its example. A setting that cannot take effect, such as a webhook that can
    never fire, gets a warning.
    """
    from oopswatch.config import warnings_about

    file = file or config_file
    if file is None:
        raise click.UsageError("Name the file to check.")
    config = configuration(file)
    for warning in warnings_about(config):
        complain(f"{file}: warning: {warning}")
    optional = {
        "action": config.actions,
        "mail target": config.mails,
        "pattern": config.patterns,
        "override": config.overrides,
    }
    counts = [counted(len(config.sources), "source"), counted(len(config.webhooks), "webhook")]
    counts += (counted(len(tables), noun) for noun, tables in optional.items() if tables)
    echo(printable(f"{file} is valid: {', '.join(counts)}, state in {config.state}."))
