"""Importing old logs through the API."""

import gzip
import io
import sys
import zipfile
from pathlib import Path

import pytest
from aiohttp import FormData

from oopswatch.web import uploads
from tests.support.logs import GPF_LOG, GPF_TITLE, WARNING_LOG
from tests.support.stores import counts


async def upload(site, data, expect=200, **query):
    response = await site.client.post("/api/v1/import", data=data, params=query)
    assert response.status == expect, await response.text()
    return await response.json()


async def test_a_log_is_dated_labelled_and_counted_once_with_no_alert(site):
    about = {"name": "vm7.log", "labels": "pool=ci", "time": "2025-03-01T12:00:00Z"}
    first = await upload(site, gzip.compress(GPF_LOG.read_bytes(), mtime=0), **about)
    again = await upload(site, gzip.compress(GPF_LOG.read_bytes(), mtime=0), name="copy")
    assert len(first.pop("bugs")) == 1
    assert first == {"logs": 1, "crashes": 1, "new_crashes": 1, "new_bugs": 1, "errors": []}
    assert (again["crashes"], again["new_crashes"]) == (1, 0)
    (stored,) = (await site.get("crashes", label="pool=ci"))["items"]
    assert (stored["source"], stored["time"]) == (about["name"], about["time"])
    assert (await site.get("deliveries"))["items"] == []
    assert not (site.store.folder / "upload").exists()


async def test_a_binary_is_refused_and_a_capture_with_nuls_is_not(site):
    program = Path(sys.executable).read_bytes()[:60_000]
    assert "vmlinux: " in (await upload(site, program, 400, name="vmlinux"))["error"]
    assert (await upload(site, b"\0\0" + GPF_LOG.read_bytes()))["crashes"] == 1


async def test_a_form_takes_archives_and_names_what_it_cannot_read(site):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as members:
        members.write(GPF_LOG, "a.log")
        members.write(WARNING_LOG, "b.log")
    form = FormData({"labels": "pool=ci"})
    form.add_field("logs", archive.getvalue(), filename="night.zip")
    form.add_field("logs", b"Rar!\x1a\x07\0...", filename="other.rar")
    answer = await upload(site, form)
    assert answer["errors"] == ["other.rar: is a RAR archive: unpack it first"]
    sources = {each["source"] for each in (await site.get("crashes", label="pool=ci"))["items"]}
    assert sources == {"night.zip/a.log", "night.zip/b.log"}


async def test_an_upload_past_the_limit_changes_nothing(site, monkeypatch):
    async def endless():
        for _ in range(3):
            yield GPF_LOG.read_bytes()

    monkeypatch.setattr(uploads, "MAX_UPLOAD_BYTES", 2 * GPF_LOG.stat().st_size)
    await upload(site, endless(), 413)
    assert await counts(site.store) == {}
    await upload(site, GPF_LOG.read_bytes())
    assert await counts(site.store) == {GPF_TITLE: 1}


@pytest.mark.parametrize("query", [{"labels": "ci"}, {"time": "yesterday"}, {"nme": "x"}])
async def test_a_bad_parameter_is_named(site, query):
    assert (await upload(site, b"text", 400, **query))["error"].startswith(next(iter(query)))


async def test_an_empty_or_malformed_upload_is_refused(site):
    assert "no log" in (await upload(site, b"", 400))["error"]
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    assert (
        await site.client.post("/api/v1/import", data=b"--x\r\n", headers=headers)
    ).status == 400
