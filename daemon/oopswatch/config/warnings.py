"""Settings that are valid, yet cannot take effect as things stand."""

import os
import shutil
from collections.abc import Iterator

from oopswatch.alerts.rules import is_subsystem
from oopswatch.alerts.settings import ActionSettings, TargetSettings, WebhookSettings
from oopswatch.alerts.settings.target import SOURCE_EVENTS
from oopswatch.alerts.substitution import BUILT_IN
from oopswatch.config.file import Config
from oopswatch.fixes import Repository, TreeError
from oopswatch.kernel import KINDS, SEVERITIES, Severity
from oopswatch.kernelmap import KernelMap
from oopswatch.sources.settings import SourceSettings
from oopswatch.symbols import Symbols, SymbolsError
from oopswatch.text.placeholders import names_in

_PANIC_EVENTS = {"bug.escalated", "machine.panicked"}


def warnings_about(config: Config) -> list[str]:
    """One line for each. It reads files; a kernel that is missing now may be built later."""
    warnings = list(_about_sources(config))
    if config.tree:
        try:
            Repository(config.tree)
        except TreeError as error:
            warnings.append(f"`tree` will give no fixes: {error}")
    for target in config.targets:
        checks = (_about_rules, _about_subsystems, _about_labels)
        reasons = [reason for check in checks for reason in check(target, config)]
        if isinstance(target, ActionSettings):
            reasons += _about_program(target)
        if isinstance(target, WebhookSettings) and target.storm_alerts and not target.rate_limit:
            reasons.append("ignores `storm_alerts`: a digest files no ticket and fills no {label}")
        warnings += (f"{target.kind} `{target.name}` {reason}" for reason in reasons)
    return warnings


def _about_sources(config: Config) -> Iterator[str]:
    if not config.all_sources:
        yield "no [[source]]: `watch` will need one on its command line"
    for number, source in enumerate(config.all_sources, 1):
        if source.vmlinux or source.modules:
            try:
                Symbols(source.vmlinux, source.modules).check()
            except SymbolsError as error:
                yield f"source[{number}] will have no symbols: {error}"


def _about_rules(target: TargetSettings, config: Config) -> Iterator[str]:
    crash_events = set(target.events) - SOURCE_EVENTS
    if not target.events:
        yield "can never fire: its `events` are empty"
    if not crash_events:
        return
    if target.panicked is False and crash_events <= _PANIC_EVENTS:
        yield "can never fire for a crash: its `events` are panics, but it has `panicked = false`"
    if target.titles and set(target.titles) <= {*target.ignore, *config.alerts.ignore}:
        yield "can never fire for a crash: all of its `titles` are also under `ignore`"
    for kind in target.kinds:
        severities = _severities_of(kind, config)
        if not severities:
            yield f"can never fire for the kind {kind}: there is no [[pattern]]"
        elif not target.admits_severity(highest := max(severities, key=SEVERITIES.index)):
            yield (
                f"can never fire for the kind {kind}, whose severity is {highest}: "
                f'set min_severity = "{highest}"'
            )


def _severities_of(kind: str, config: Config) -> set[Severity]:
    """The severities that a crash of this kind can have, under the user's own rules."""
    usual = {each.severity for each in config.patterns} if kind == "custom" else {KINDS[kind]}
    overriding = (each.severity for each in config.overrides if each.kind in (None, kind))
    return usual and usual | {severity for severity in overriding if severity != "ignore"}


def _about_subsystems(target: TargetSettings, config: Config) -> Iterator[str]:
    if not target.subsystems:
        return
    names = sorted(KernelMap(config.parser.maps).subsystems(), key=lambda name: (len(name), name))
    for glob in target.subsystems:
        if not any(is_subsystem(name, glob) for name in names):
            similar = next((name for name in names if is_subsystem(name, f"*{glob}*")), None)
            hint = f'did you mean "{similar}"?' if similar else "MAINTAINERS has no such section"
            yield f'can never fire for the subsystem "{glob}": {hint}'


def _about_labels(target: TargetSettings, config: Config) -> Iterator[str]:
    if config.hub or not config.sources:
        return  # Its consoles are labelled elsewhere.
    reached = [source for source in config.sources if _may_admit(target, source)]
    if not reached:
        yield "can never fire: no [[source]] has its `labels`"
    known = {*BUILT_IN}.union(*map(_label_names, reached))
    for name in sorted(target.placeholder_names - known) if reached else ():
        yield f"cannot fill {{{name}}}: none of its sources has that label"


def _label_names(source: SourceSettings) -> set[str]:
    return {*source.labels, *names_in(source.source)}


def _may_admit(target: TargetSettings, source: SourceSettings) -> bool:
    """A label that comes from the source's path can have any value."""
    varying = names_in(source.source)
    fixed = {name: globs for name, globs in target.labels.items() if name not in varying}
    return target.model_copy(update={"labels": fixed}).admits_console(source.labels)


def _about_program(action: ActionSettings) -> Iterator[str]:
    own_path = action.environment.get("PATH")
    path = own_path.get_secret_value() if own_path else os.environ.get("PATH")
    if shutil.which(action.command[0], path=path) is None:
        yield f"cannot run: {action.command[0]} is not found, or is not executable"
