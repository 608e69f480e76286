import glob

import pytest

from oopswatch.text.placeholders import as_regex, fill


@pytest.mark.parametrize(
    ("pattern", "path", "labels"),
    [
        ("{vm}/console.sock", "vm1/console.sock", {"vm": "vm1"}),
        ("{pool}/**/{vm}.log", "kasan/a/b/vm.1.log", {"pool": "kasan", "vm": "vm.1"}),
        ("**/{vm}.log", "top.log", {"vm": "top"}),
        ("tty[A-Z]?{port}", "ttyUS12", {"port": "12"}),
        ("{vm}/{vm}.log", "a/a.log", {"vm": "a"}),
        ("{vm}/{vm}.log", "a/b.log", None),
        ("{vm}.log", "a/b.log", None),
        ("{a,b}+{1}*", "{a,b}+{1}.log", {}),
    ],
)
def test_labels_are_captured(pattern, path, labels):
    match = as_regex(pattern).fullmatch(path)
    assert (match and match.groupdict()) == labels


@pytest.mark.parametrize(
    "pattern", ["*", "**", "**/*.log", "*/**", "a**/?.log", "[]a]*", "[!a]*", "[[]*", "[*", "[z-a]"]
)
def test_nothing_that_a_plain_glob_finds_is_missed(tmp_path, pattern):
    for name in ("a/b.log", "a/c/d.log", "]x", "[y", "line\nbreak.log"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = glob.glob(pattern, root_dir=tmp_path, recursive=True)  # noqa: PTH207
    assert [path for path in found if not as_regex(pattern).fullmatch(path)] == []


def test_a_labels_value_is_not_filled_in_again():
    assert fill("{a}-{b}-{c}", {"a": "{b}", "b": r"\1"}.get) == r"{b}-\1-{c}"
