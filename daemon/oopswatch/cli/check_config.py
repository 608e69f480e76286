"""`oopswatch check-config`: is this file fit to start with?"""

from pathlib import Path

import click

from oopswatch.cli.options import config_option, configuration
from oopswatch.cli.terminal import complain, counted, echo
from oopswatch.text import printable


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path, readable=False))
@config_option
def check_config(file: Path | None, config_file: Path | None) -> None:
    """Check a configuration file, without starting anything.

    Name it as FILE, or with --config. The exit status is 2 if it has a mistake.
    """
    from oopswatch.config import warnings_about

    file = file or config_file
    if file is None:
        raise click.UsageError("Name the file to check.")
    config = configuration(file)
    for doubt in warnings_about(config):
        complain(f"{file}: warning: {doubt}")
    sources = counted(len(config.sources), "source")
    webhooks = counted(len(config.webhooks), "webhook")
    echo(printable(f"{file} is valid: {sources}, {webhooks}, state in {config.state}."))
