"""`oopswatch report`: the mail that reports a bug to the kernel's developers."""

import re
from collections.abc import Sequence
from pathlib import Path

import click

from oopswatch.cli.logs.reading import tally_of
from oopswatch.cli.logs.saved import Saved
from oopswatch.cli.logs.subjects import is_id, stored_crash
from oopswatch.cli.logs.tally import TalliedBug
from oopswatch.cli.options import (
    PATH,
    ParserArguments,
    config_option,
    formats_option,
    map_option,
    modules_option,
    parser_settings,
    state_option,
    vmlinux_option,
)
from oopswatch.cli.source_lines import annotator
from oopswatch.cli.state_folder import kernel_tree
from oopswatch.cli.terminal import Refusal, complain, refusing
from oopswatch.cli.trees import up_to_date
from oopswatch.fixes import Repository, TreeError, is_commit
from oopswatch.kernel import SEVERITIES, Crash
from oopswatch.symbols.rewrite import with_failures
from oopswatch.text import counted, listed
from oopswatch.upstream import Evidence, Seen, upstream_report
from oopswatch.upstream.cautions import cautions, is_for_upstream
from oopswatch.upstream.maintainers import (
    MaintainersError,
    Recipients,
    has_maintainers,
    maintainers_of,
)
from oopswatch.upstream.report import MAX_NAMES

MAX_TEXT_BYTES = 400_000
"""Room for a distribution's configuration. Mailing lists refuse what is much larger."""


def _text_or_link(context: click.Context, option: click.Parameter, given: str | None) -> str | None:
    if given is None or re.match(r"https?://", given):
        return given
    try:
        with Path(given).open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
        if len(data) > MAX_TEXT_BYTES:
            raise click.BadParameter(f"{given} has over {MAX_TEXT_BYTES:,} bytes; give a link")
        return "\n".join(data.decode("utf-8-sig").splitlines())
    except OSError as error:
        raise click.BadParameter(f"{given}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise click.BadParameter(f"{given} is not UTF-8 text; unpack it, or give a link") from error


@click.command()
@click.argument("subject", metavar="ID|LOG")
@click.option("--title", metavar="TEXT", help="Of a log's bugs, the one with this in its title.")
@formats_option(
    "markdown",
    help_text="A mail for git send-email (the default), or Markdown for an issue tracker.",
)
@click.option(
    "--tree",
    metavar="DIR",
    type=PATH,
    help="A kernel's tree. Its get_maintainer.pl names the people, and its history a likely fix.",
)
@click.option("--kernel-config", metavar="FILE|URL", callback=_text_or_link, help="The .config.")
@click.option("--reproducer", metavar="FILE|URL", callback=_text_or_link, help="What triggers it.")
@click.option("--bisected", metavar="COMMIT", help="The first bad commit.")
@vmlinux_option
@modules_option
@config_option
@map_option
@state_option
def report(
    *,
    subject: str,
    title: str | None,
    output_format: str,
    tree: Path | None,
    kernel_config: str | None,
    reproducer: str | None,
    bisected: str | None,
    vmlinux: str | None,
    modules: Sequence[str],
    config_file: Path | None,
    maps: Sequence[Path],
    state: Path | None,
) -> None:
    """Write a bug's report for upstream. It sends nothing.

    ID is that of a stored bug or crash, or enough of its start. LOG is a log, a folder or archive
    of logs, or saved JSON. Of several bugs in it, the first of the most severe is reported.
    """
    settings = parser_settings(config_file, maps)
    annotate = annotator(vmlinux, modules)
    if is_id(subject):
        if title:
            raise click.UsageError(
                "--title chooses among a log's bugs, and does not go with an id."
            )
        crash, seen = stored_crash(subject, config_file, state)
    else:
        crash, seen = _from_logs(subject, title, settings)
    if bisected is not None and not is_commit(bisected):
        raise click.BadParameter("expected a commit's id", param_hint="--bisected")
    for caution in cautions(crash):
        complain(caution)
    # Why the daemon had no symbols is of no interest upstream.
    crash = with_failures(crash, [])
    located = annotate(crash)
    unused_files = [each for each in located.problems if each not in crash.problems]
    if unused_files and (vmlinux or modules):
        raise Refusal("\n".join(unused_files))
    evidence, maintainers = Evidence(kernel_config, reproducer, bisected), None
    if tree := kernel_tree(config_file, tree):
        evidence = _with_history(evidence, located, tree)
        maintainers = _maintainers(located, tree, has_symbols=bool(vmlinux))
    written = upstream_report(
        located, seen, evidence, maintainers=maintainers, kernel_map=settings.get("kernel_map")
    )
    text = written.markdown if output_format == "markdown" else written.as_mail()
    click.echo(text.encode(), nl=False)  # The mail's header says UTF-8, whatever the locale is.


def _from_logs(path: str, title: str | None, settings: ParserArguments) -> tuple[Crash, Seen]:
    bug = _chosen(list(tally_of([path], settings, Saved()).bugs.values()), title, path)
    if not bug.example.report:
        raise Refusal(f"{path}: expected a log or crash records; a bug's record has no report")
    return bug.example, Seen(
        times=bug.count,
        consoles=len(bug.sources),
        console_names=[source for source, _ in bug.sources.most_common()],
        kernels=list(bug.kernels),
        tests=bug.test_names,
    )


def _chosen(bugs: Sequence[TalliedBug], title: str | None, path: str) -> TalliedBug:
    """The first of the most severe bugs that fit `--title`. A later one may be its consequence."""
    if not bugs:
        raise Refusal(f"there is no crash in {path}")
    fitting = [bug for bug in bugs if title in bug.keys] or [
        bug for bug in bugs if any((title or "") in key for key in (bug.title, *bug.keys))
    ]
    if not fitting:
        heading = f"no bug in {path} has {title!r} in its title. It has:"
        raise Refusal("\n  ".join([heading, *(bug.title for bug in bugs[:MAX_NAMES])]))
    chosen = max(fitting, key=lambda bug: SEVERITIES.index(bug.severity))
    if others := [bug.title for bug in fitting if bug is not chosen]:
        count = counted(len(others), "other bug")
        complain(f"{path} has {count}, which --title chooses: {listed(others)}")
    return chosen


def _with_history(evidence: Evidence, crash: Crash, tree: Path) -> Evidence:
    """With the likely fix and the bisected commit's subject, if the tree is a clone."""
    try:
        repository = Repository(tree)
    except TreeError as error:
        if has_maintainers(tree):
            return evidence
        raise Refusal(f"{tree} is not a kernel source tree, nor a clone of one") from error
    if evidence.bisected:
        if not (commit := repository.commit_id(evidence.bisected)):
            raise Refusal(f"{tree} has no commit {evidence.bisected}")
        subject = next(repository.commits([commit], with_files=False)).subject
        evidence = evidence._replace(bisected=f'{commit[:12]} ("{subject}")')
    with up_to_date(tree) as search:
        return evidence._replace(fix=search.likely_fix(crash))


def _maintainers(crash: Crash, tree: Path, *, has_symbols: bool) -> Recipients | None:
    if not is_for_upstream(crash):
        return None
    if not has_maintainers(tree):
        complain(f"no people are named, since {tree} has no MAINTAINERS, or no script for it")
        return None
    with refusing(MaintainersError):
        recipients = maintainers_of(crash, tree)
    if recipients is None:
        blamed, advice = crash.function or "this crash", "" if has_symbols else "; try --vmlinux"
        complain(f"no people are named, since no file in {tree} is known for {blamed}{advice}")
    return recipients
