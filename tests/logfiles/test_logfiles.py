import bz2
import gzip
import io
import lzma
import os
import random
import tarfile
import zipfile

import pytest

from oopswatch.logfiles import Unread, archives, find_files, read_file, reader
from oopswatch.runtime.zstd import zstd

each_codec = pytest.mark.parametrize("codec", [gzip, lzma, zstd, bz2], ids=lambda m: m.__name__)
TEXT = b"".join(b"[%5d.000000] tick\n" % second for second in range(2000))
ELF = b"\x7fELF\2\1\1" + bytes(100) + b"PANIC: double fault"
NOISE = random.Random(0).randbytes(3 * reader.CHUNK_BYTES)
MODIFIED_AT = 1_700_000_000


def read_logs(paths, on_unread, **options):
    for file in find_files(paths, on_unread):
        yield from read_file(file, on_unread, **options)


def tar_of(files, **options):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", **options) as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(content), MODIFIED_AT
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def zip_of(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Saves bytes as the file `in`, and returns its logs and errors by name."""
    monkeypatch.chdir(tmp_path)

    def read(content):
        (tmp_path / "in").write_bytes(content)
        errors = {}
        found = read_logs(["in"], lambda unread: errors.setdefault(*unread[:2]))
        logs = {log.name: b"".join(log.chunks) for log in found}
        return logs, errors

    return read


def test_each_file_in_a_folder_is_read_once_or_reported(tmp_path):
    folder, crash = tmp_path / "logs", f"crashes/{'ab' * 20}"
    plain = ["../far/e.log", ".kunit/d.log", "b.log", f"{crash}/log0", "vm/c.log"]
    for name in (*plain, ".git/f", f"{crash}/report0", f"{crash}/repro.report"):
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).touch()
    (folder / "vmlinux").write_bytes(ELF)
    (folder / "out.xml").write_text('<?xml version="1.0"?>\n<testsuite name="oopswatch">')
    os.mkfifo(folder / "pipe")
    for name, target in {"a": "b.log", "far": "../far", "gone": "nowhere", "loop": "."}.items():
        (folder / name).symlink_to(target)
    unread = []
    names = [log.name for log in read_logs([str(folder)], unread.append)]
    assert names == [f"{folder}/{name}" for name in (*plain[1:], "far/e.log")]
    assert {os.path.basename(name): is_skipped for name, _, is_skipped in unread} == {  # noqa: PTH119
        **dict.fromkeys([".git", "report0", "repro.report", "vmlinux", "out.xml"], True),
        **dict.fromkeys(["pipe", "a", "loop"], True),
        "gone": False,
    }


@pytest.mark.parametrize(
    "content",
    [
        ELF,
        b"\x89PNG\r\n\x1a\n" + bytes(40),
        b"%PDF-1.4\n",
        gzip.compress(b"070701\0", mtime=0),
        NOISE,
        bytes(5000),
    ],
    ids=["elf", "png", "pdf", "cpio.gz", "random", "zeros"],
)
def test_a_binary_is_an_error_if_it_was_named_and_else_is_skipped(read, tmp_path, content):
    assert "is a binary file" in read(content)[1]["in"]
    (tmp_path / "tar").write_bytes(tar_of({"file": content}))
    unread = []
    assert not list(read_logs(["tar"], unread.append))
    assert unread == [Unread("tar/file", "binary", is_skipped=True)]


@pytest.mark.parametrize(
    "noise",
    [bytes(600), b"\xff\xfb\x01\0", b"\xff\xfe", b"BMC\0", b"MZ\0", b"\0\0\1\0", NOISE[:5000]],
    ids=len,
)
def test_a_capture_that_starts_with_noise_is_a_log(read, noise):
    assert read(noise + TEXT) == ({"in": noise + TEXT}, {})


@pytest.mark.parametrize("noise", [NOISE, bytes(len(NOISE))], ids=["random", "zeros"])
def test_text_after_long_noise_keeps_its_offset_and_line(read, noise):
    logs, errors = read(noise + TEXT)
    before, found, _ = logs["in"].partition(TEXT)
    assert (found, errors) == (TEXT, {})
    assert (len(before), before.count(b"\n")) == (len(noise), noise.count(b"\n"))


@pytest.mark.parametrize("noise", [b"\1", b"\xfe\xff\0", b"\xff\xfe.\0"])
def test_a_little_noise_is_neither_a_binary_nor_a_byte_order_mark(read, noise):
    capture = noise + b"\nBUG: soft lockup - CPU#0\n"
    assert read(capture) == ({"in": capture}, {})


def test_a_short_capture_with_nuls_is_a_log(read):
    assert read(b"\0\0login: \0") == ({"in": b"\0\0login: \0"}, {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_log_with_a_byte_order_mark_reads_the_same(read, encoding, pack):
    assert read(pack(f"\ufeff{TEXT.decode()}".encode(encoding))) == ({"in": TEXT}, {})


@pytest.mark.parametrize(
    "packed",
    [lzma.compress(TEXT, lzma.FORMAT_ALONE), b"P*M\x18\4\0\0\0size" + zstd.compress(TEXT)],
    ids=["lzma", "pzstd"],
)
def test_rarer_compression_is_read(read, packed):
    assert read(packed) == ({"in": TEXT}, {})


def test_only_a_copy_of_what_was_read_is_left_out_as_syzkallers(read):
    one, other = (f"crashes/{digit * 40}" for digit in "ab")
    names = [f"{one}/{name}" for name in ("report0", "log0", "log1", "repro.report", "description")]
    names += [f"{other}/repro.report", f"{other}/repro-console.log"]
    logs, _ = read(tar_of(dict.fromkeys(names, TEXT)))
    assert list(logs) == [f"in/{names[at]}" for at in (0, 2, 5, 6)]


def test_a_log_that_starts_with_json_is_a_log(read):
    text = b'{"title": "boot test", "severity": "info"}\n' + TEXT
    assert read(text) == ({"in": text}, {})


@each_codec
def test_a_compressed_log_is_read_to_its_last_stream(read, codec):
    assert read(codec.compress(b"booting\n") + codec.compress(TEXT)) == (
        {"in": b"booting\n" + TEXT},
        {},
    )


@each_codec
def test_a_cut_off_log_is_an_error_but_its_start_is_kept(read, codec):
    logs, errors = read(codec.compress(TEXT) + codec.compress(b"more\n")[:-6])
    assert logs["in"].startswith(TEXT)
    assert errors == {"in": "the compressed data is cut off or damaged"}


@each_codec
def test_damaged_compression_is_an_error(read, codec):
    _, errors = read(codec.compress(TEXT)[:10] + b"\xff" * 4000)
    assert list(errors) == ["in"]


@pytest.mark.parametrize(
    "pack",
    [
        tar_of,
        lambda files: tar_of(files, format=tarfile.GNU_FORMAT),
        lambda files: gzip.compress(tar_of(files)),
        lambda files: zstd.compress(tar_of(files)),
        zip_of,
        lambda files: gzip.compress(zip_of(files)),
    ],
    ids=["tar", "gnu tar", "tgz", "tar.zst", "zip", "zip.gz"],
)
def test_an_archive_is_read_as_a_folder(read, pack):
    long_name = "vm/" + "x" * 200
    files = {"./a.log": TEXT, "b.gz": gzip.compress(b"b"), long_name: b""}
    assert read(pack(files)) == ({"in/a.log": TEXT, "in/b.gz": b"b", f"in/{long_name}": b""}, {})


def test_archives_nest_up_to_a_limit(read):
    assert read(zip_of({"t": lzma.compress(tar_of({"z": zip_of({"log": TEXT})}))})) == (
        {"in/t/z/log": TEXT},
        {},
    )
    packed = TEXT
    for _ in range(reader.MAX_LAYERS + 1):
        packed = gzip.compress(packed)
    assert read(packed) == ({}, {"in": "is packed over 6 times: unpack it first"})


def test_a_log_has_its_own_time_and_a_pipe_has_none(tmp_path):
    (tmp_path / "tar").write_bytes(tar_of({"log": b""}))
    reading, writing = os.pipe()
    os.close(writing)
    logs = read_logs([str(tmp_path / "tar"), f"/dev/fd/{reading}"], pytest.fail)
    assert [log.modified_at for log in logs] == [MODIFIED_AT, None]
    os.close(reading)


@pytest.mark.parametrize("pack", [tar_of, zip_of])
def test_a_damaged_member_does_not_stop_the_next(read, pack):
    logs, errors = read(pack({"a.gz": gzip.compress(TEXT)[:-20], "b": TEXT}))
    assert (logs["in/b"], list(errors)) == (TEXT, ["in/a.gz"])


@pytest.mark.parametrize("length", [600, 1024, 1100, 1536 + 10])
def test_a_cut_off_tar_is_an_error_wherever_it_ends(read, length):
    _, errors = read(tar_of({"a": b"a" * 512, "b": TEXT})[:length])
    assert errors["in"] == "the archive is cut off or damaged"


def test_a_damaged_tar_header_is_not_taken_for_the_end(read):
    damaged = tar_of({"a": b"a", "second": TEXT}).replace(b"second", b"sec0nd")
    assert "the archive is damaged" in read(damaged)[1]["in"]


def test_a_second_tar_behind_the_first_is_not_passed_over_in_silence(read):
    assert read(tar_of({"a": b"a"}) + tar_of({"b": b"b"}))[1] == {
        "in": "the archive is damaged, or more data follows its end"
    }


@pytest.mark.parametrize("pack", [tar_of, zip_of, lambda files: gzip.compress(tar_of(files))])
def test_damage_anywhere_in_an_archive_raises_nothing_and_hides_no_log(read, pack):
    chance, whole = random.Random(1), pack({"a": TEXT[:700], "b": TEXT[:900]})
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[chance.randrange(min(len(whole), 3000))] ^= 1 << chance.randrange(8)
        logs, errors = read(bytes(damaged))
        assert logs or errors


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, lzma.compress, zstd.compress, bz2.compress, lambda log: zip_of({"a": log})],
)
def test_a_bomb_is_refused_but_a_long_log_is_not(read, pack, monkeypatch):
    monkeypatch.setattr(reader, "FREE_EXPANSION_BYTES", 1000)
    monkeypatch.setattr(reader, "MAX_EXPANSION", 100)
    [refusal] = read(pack(bytes(4 << 20)))[1].values()
    assert refusal.startswith("stopped, since")
    assert read(pack(TEXT))[1] == {}


@pytest.mark.parametrize(
    ("limit", "content", "refusal"),
    [
        ("MAX_HEADER_BYTES", tar_of({"x" * (2 << 20): b""}), "a header of over 1 MiB"),
        (
            "MAX_BUFFERED_ZIP_BYTES",
            tar_of({"z": zip_of({"a": bytes(2 << 20)}, zipfile.ZIP_STORED)}),
            "a zip archive of over 1 MiB",
        ),
    ],
    ids=["tar header", "nested zip"],
)
def test_a_file_may_not_ask_for_any_amount_of_memory(read, monkeypatch, limit, content, refusal):
    monkeypatch.setattr(archives, limit, 1 << 20)
    [error] = read(content)[1].values()
    assert refusal in error


def test_an_archive_is_read_as_a_stream(tmp_path):
    text = random.Random(0).randbytes(8 * reader.CHUNK_BYTES).rjust(8 * reader.CHUNK_BYTES + 40)
    (tmp_path / "tgz").write_bytes(gzip.compress(tar_of({"long": text}), compresslevel=1))
    sizes, delivered = [], 0
    for log in read_logs([str(tmp_path / "tgz")], pytest.fail, on_read=sizes.append):
        for chunk in log.chunks:
            assert sum(sizes) - delivered < 3 * reader.CHUNK_BYTES
            delivered += len(chunk)
    assert delivered == len(text)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"7z\xbc\xaf\x27\x1c\0\4", "is a 7z archive"),
        (zip_of({"a": TEXT})[:-30], "the archive is cut off or damaged"),
        (zip_of({"a": TEXT}, zipfile.ZIP_BZIP2), "is zipped with a method other than deflate"),
    ],
    ids=["7z", "cut zip", "bzip2 in zip"],
)
def test_what_cannot_be_read_does_not_pass_for_a_quiet_log(read, content, reason):
    [error] = read(content)[1].values()
    assert error.startswith(reason)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_its_mark_is_refused_rather_than_found_clean(tmp_path, encoding):
    (tmp_path / "a.log").write_text("[    0.000000] Linux version 6.12.0 (a@b)\n", encoding)
    unread = []
    assert not list(read_logs([str(tmp_path)], unread.append))
    assert [(each.is_skipped, "UTF-16" in each.reason) for each in unread] == [(False, True)]
