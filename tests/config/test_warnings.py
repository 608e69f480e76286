"""Settings that cannot take effect."""

import tomllib

import pytest

from oopswatch.config import Config, warnings_about

SOURCES = """
source = [
    { source = "a.log", labels = { pool = "ci", rack = "a" } },
    { source = "/logs/{vm}.log", labels = { pool = "prod" } },
]
"""
HOOK = '[[webhook]]\nurl = "http://127.0.0.1/"\n'
ACTION = '[[action]]\ncommand = ["true", "{vm}", "{bug_id}"]\n'
OOM = HOOK + 'kinds = ["oom"]\n'


def warnings(text):
    return warnings_about(Config.model_validate(tomllib.loads(SOURCES + text)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (OOM, "webhook `webhook` can never fire for the kind oom, whose severity is notice"),
        (HOOK + 'kinds = "custom"', "there is no [[pattern]]"),
        (HOOK + "events = []", "its `events` are empty"),
        (HOOK + 'events = "machine.panicked"\npanicked = false', "its `events` are panics"),
        (HOOK + 'titles = "ext4"\n[alerts]\nignore = "ext4"', "also under `ignore`"),
        (HOOK + 'labels = { pool = "prod", rack = "a" }', "no [[source]] has its `labels`"),
        (ACTION + 'labels.pool = "ci"', "action `action` cannot fill {vm}"),
        (HOOK.replace('/"', '/{vm}"') + "storm_alerts = 5", "ignores `storm_alerts`"),
        (HOOK + 'subsystems = "ext4"', 'did you mean "EXT4 FILE SYSTEM"?'),
        (HOOK + 'subsystems = ["ext4 *", "ext5"]', '"ext5": MAINTAINERS has no such section'),
        (ACTION.replace("true", "/absent"), "/absent is not found"),
    ],
)
def test_a_target_that_cannot_work_is_reported(text, expected):
    (warning,) = warnings(text)
    assert expected in warning


@pytest.mark.parametrize(
    "text",
    [
        OOM + 'min_severity = "notice"',
        OOM + '[[override]]\nkind = "oom"\nseverity = "error"',
        HOOK + 'labels = { pool = "p*", vm = "db1" }',
        ACTION,
    ],
)
def test_a_target_that_can_work_is_not(text):
    assert warnings(text) == []
