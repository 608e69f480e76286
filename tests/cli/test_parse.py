import bz2
import gzip
import lzma
import subprocess
import sys
import zipfile
from subprocess import PIPE

import pytest

from oopswatch.cli import logfiles
from tests.support.cli import json_lines, oopswatch
from tests.support.daemon import FROM_CHECKOUT
from tests.support.logs import GPF_LOG, GPF_TITLE, WARNING_LOG

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PARSE_STDIN = [*FROM_CHECKOUT, "parse", "--format", "json", "-"]
each_format = pytest.mark.parametrize("codec", [gzip, lzma, zstd, bz2], ids=lambda m: m.__name__)


def records(*files):
    return json_lines(oopswatch("parse", "--format", "json", *files).stdout)


def test_json_is_one_record_a_line_named_by_the_path_as_given(monkeypatch):
    monkeypatch.chdir(GPF_LOG.parent)
    gpf, warning = records(f"./{GPF_LOG.name}", WARNING_LOG)
    assert (gpf["source"], gpf["title"]) == (f"./{GPF_LOG.name}", GPF_TITLE)
    assert (warning["source"], warning["severity"]) == (str(WARNING_LOG), "warning")


def test_text_has_each_crash_and_a_summary():
    result = oopswatch("parse", GPF_LOG, WARNING_LOG)
    assert result.exit_code == 0
    assert result.stdout.startswith(GPF_TITLE)
    assert result.stderr == "2 crashes in 2 logs: 1 error, 1 warning.\n"


def test_the_report_is_printed_on_request():
    assert "RIP: 0010:" not in oopswatch("parse", GPF_LOG).stdout
    assert "RIP: 0010:" in oopswatch("parse", "--report", GPF_LOG).stdout


@pytest.mark.parametrize("content", [b"", b"all is well\n", bytes(range(256)) * 99])
def test_a_log_without_crashes_is_said_to_be_so(tmp_path, content):
    (tmp_path / "log").write_bytes(content)
    result = oopswatch("parse", "--fail-on", "notice", tmp_path / "log")
    assert (result.exit_code, result.output) == (0, "No crashes in 1 log.\n")


@pytest.mark.parametrize(("severity", "status"), [("notice", 1), ("warning", 1), ("error", 0)])
def test_fail_on_means_at_least_this_severe(severity, status):
    assert oopswatch("parse", "--fail-on", severity, WARNING_LOG).exit_code == status


def test_a_missing_file_is_one_line_and_the_others_are_still_read():
    result = oopswatch("parse", "--format", "json", "--fail-on", "error", "absent.log", GPF_LOG)
    assert result.exit_code == 2
    assert result.stderr == "oopswatch: absent.log: No such file or directory\n"
    assert [crash["title"] for crash in json_lines(result.stdout)] == [GPF_TITLE]


def test_a_folder_is_read_in_order_without_its_hidden_folders(tmp_path):
    for name in ("b.log", "a.log", "vm/c.log", ".git/d.log"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(GPF_LOG.read_bytes())
    (tmp_path / "loop").symlink_to(tmp_path)
    sources = [crash["source"] for crash in records(tmp_path)]
    assert sources == [f"{tmp_path}/{name}" for name in ("a.log", "b.log", "vm/c.log")]


def test_an_empty_folder_is_not_passed_over_in_silence(tmp_path):
    assert oopswatch("parse", tmp_path).stderr == "No crashes in 0 logs.\n"


@each_format
def test_compressed_logs_are_read_to_their_last_member(tmp_path, codec):
    log = tmp_path / "console.1"
    log.write_bytes(codec.compress(b"booting\n") + codec.compress(GPF_LOG.read_bytes()))
    assert [crash["report"] for crash in records(log)] == [records(GPF_LOG)[0]["report"]]


@each_format
def test_a_cut_off_archive_is_an_error_but_its_crashes_are_kept(tmp_path, codec):
    log = tmp_path / "console.1"
    log.write_bytes(codec.compress(GPF_LOG.read_bytes()) + codec.compress(b"more\n")[:-6])
    result = oopswatch("parse", log)
    assert result.exit_code == 2
    assert f"{log}: the compressed data is cut off" in result.stderr
    assert GPF_TITLE in result.stdout


@each_format
def test_a_damaged_archive_is_an_error(tmp_path, codec):
    log = tmp_path / "console.1"
    log.write_bytes(codec.compress(GPF_LOG.read_bytes())[:10] + b"\xff" * 4000)
    result = oopswatch("parse", log)
    assert result.exit_code == 2
    assert f"{log}: the compressed data is damaged" in result.stderr


@each_format
def test_a_bomb_is_refused_and_counted_but_a_long_log_is_not(tmp_path, codec, monkeypatch):
    monkeypatch.setattr(logfiles, "FREE_EXPANSION_BYTES", 1000)
    bomb, long = tmp_path / "bomb", tmp_path / "long"
    bomb.write_bytes(codec.compress(GPF_LOG.read_bytes() + bytes(4 << 20)))
    long.write_bytes(codec.compress(b"".join(b"[%d.0] tick\n" % each for each in range(9999))))
    result = oopswatch("parse", bomb, long)
    refusal, *summary = result.stderr.splitlines()
    assert result.exit_code == 2
    assert refusal.startswith(f"oopswatch: {bomb}: stopped after ")
    assert summary == ["1 crash in 2 logs: 1 error.", "1 log could not be read to the end."]


def test_xz_may_not_ask_for_any_amount_of_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(logfiles, "MAX_WINDOW_BYTES", 4 << 20)
    (tmp_path / "log").write_bytes(lzma.compress(GPF_LOG.read_bytes()))  # It asks for 8 MiB.
    result = oopswatch("parse", tmp_path / "log")
    assert result.exit_code == 2
    assert "log: takes over 4 MiB to decompress" in result.stderr


def test_a_zip_archive_does_not_pass_for_a_quiet_log(tmp_path):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(GPF_LOG)
    result = oopswatch("parse", tmp_path / "logs.zip")
    assert result.exit_code == 2
    assert result.stderr.endswith("logs.zip: is a zip archive: unpack it first\n")


@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_a_dash_reads_a_pipe(encode):
    output = subprocess.check_output(PARSE_STDIN, input=encode(GPF_LOG.read_bytes()))
    assert [(crash["source"], crash["title"]) for crash in json_lines(output)] == [("-", GPF_TITLE)]


def test_a_reader_that_leaves_causes_neither_a_traceback_nor_status_1():
    with subprocess.Popen(PARSE_STDIN, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        process.stdout.close()
        _, errors = process.communicate(GPF_LOG.read_bytes())
    assert (process.returncode, errors) == (141, b"")


def test_a_misspelt_command_gets_a_suggestion():
    result = oopswatch("pars")
    assert result.exit_code == 2
    assert "Did you mean 'parse'?" in result.stderr
