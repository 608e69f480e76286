"""The saved list of consoles is read back as it was, or else refused."""

import json

import pytest

from oopswatch.consoles import snapshot
from oopswatch.consoles.status import ConsoleStatus

STATUS = ConsoleStatus(name="caf\udce9", source="/logs/caf\udce9", state="up", since=0)


def test_a_name_that_is_not_utf_8_survives(tmp_path):
    snapshot.save(tmp_path, [STATUS])
    assert snapshot.load(tmp_path) == [STATUS]


@pytest.mark.parametrize("wrong", [{"state": "sideways"}, {"since": "noon"}, {"labels": 7}])
def test_a_wrong_value_is_damage(tmp_path, wrong):
    (tmp_path / snapshot.FILE_NAME).write_text(json.dumps([snapshot.as_json(STATUS) | wrong]))
    with pytest.raises(snapshot.SnapshotError, match="damaged"):
        snapshot.load(tmp_path)
