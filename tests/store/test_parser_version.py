"""The parser's identity follows its code, its data and the user's inputs, but not its prose."""

import pytest

from oopswatch.store.parser_version import folder_digest, parser_id

MODULE = '''"""A module."""

PATTERN = r"CPU#\\d+"  # A comment with a "quote.
NAMES = split(
    """alloc free"""
)


def cost():
    """A function.

    It's documented.
    """
    return 1.5
'''


@pytest.fixture
def digest_of(tmp_path):
    def digest(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return folder_digest(tmp_path)

    return digest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("A module.", "Other words."),
        ("A comment", "Another"),
        ("It's documented.", "It is\n    longer now."),
        ("def cost", "# A new comment.\ndef cost"),
        ('"""A module."""\n', ""),
    ],
)
def test_prose_changes_nothing(digest_of, old, new):
    assert digest_of("stage/a.py", MODULE) == digest_of("stage/a.py", MODULE.replace(old, new))


@pytest.mark.parametrize(("old", "new"), [("1.5", "2.5"), ("#\\d+", "#\\d*"), ("alloc", "map")])
def test_code_in_a_subfolder_counts(digest_of, old, new):
    assert digest_of("stage/a.py", MODULE) != digest_of("stage/a.py", MODULE.replace(old, new))


def test_data_counts_but_bytecode_does_not(digest_of):
    first = digest_of("data/linux.map", "one")
    assert digest_of("__pycache__/a.pyc", "compiled") == first
    assert digest_of("data/linux.map", "two") != first


def test_the_users_rules_and_maps_count():
    assert parser_id() == parser_id("") != parser_id("rules") != parser_id("rules", "map")
