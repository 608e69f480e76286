from zipfile import ZipFile

from tests.e2e.rig.cache import run
from tests.e2e.rig.install import install
from tests.support.logs import GPF_LOG, GPF_TITLE, ROOT


def assert_works(command, folder):
    assert GPF_TITLE in run(command, "parse", GPF_LOG, cwd=folder)
    watch = ("watch", "--state", "state", "--listen", "127.0.0.1:0", "-")
    run(command, *watch, input=GPF_LOG.read_text(), cwd=folder, timeout=60)
    assert GPF_TITLE in run(command, "bugs", "--state", "state", cwd=folder)


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    source = ROOT / "daemon"
    expected = {
        str(path.relative_to(source))
        for path in (source / "oopswatch").rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_a_wheel_gives_a_working_command(installed, tmp_path):
    assert_works(installed, tmp_path)


def test_a_git_url_gives_a_working_command(tmp_path):
    assert_works(install(f"git+{ROOT.as_uri()}", tmp_path / "venv"), tmp_path)
