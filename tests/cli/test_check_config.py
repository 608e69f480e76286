import pytest

from tests.support.cli import oopswatch
from tests.support.logs import ROOT

EXAMPLE = ROOT / "config" / "oopswatch.toml"


@pytest.mark.parametrize(
    ("arguments", "env"),
    [([EXAMPLE], {}), (["--config", EXAMPLE], {}), ([], {"OOPSWATCH_CONFIG": str(EXAMPLE)})],
)
def test_a_valid_file_is_summed_up(arguments, env):
    result = oopswatch("check-config", *arguments, env=env)
    assert result.exit_code == 0
    assert "is valid: 3 sources, 1 webhook" in result.stdout


def test_an_unreadable_file_is_one_line():
    result = oopswatch("check-config", "absent.toml")
    assert result.exit_code == 2
    assert result.stderr == "oopswatch: absent.toml: No such file or directory\n"


def test_a_kernel_that_is_not_built_yet_is_a_warning(tmp_path):
    file = tmp_path / "o.toml"
    file.write_text(f'[[source]]\nsource = "a.log"\nvmlinux = "{tmp_path}/vmlinux"')
    result = oopswatch("check-config", file)
    assert result.exit_code == 0
    assert "warning: source[1] will have no symbols" in result.stderr
