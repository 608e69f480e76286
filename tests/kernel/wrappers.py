"""The ways in which a report gets saved. Each turns its lines into the bytes of a file."""

import json
import re
import textwrap

from tests.kernel.samples import log_of, stamped

BOOT_ID = "0f3c5d1e7a9b4c2d8e6f0a1b2c3d4e5f"


def _prefixed(template):
    def wrap(lines):
        return log_of(
            template.format(n=n, us=40_000_000 + n * 1000, s=40 + n / 1000, tick=n % 60) + line
            for n, line in enumerate(lines)
        )

    return wrap


PREFIXES = {
    "bare": "",
    "console": "[{s:12.6f}] ",
    "caller ids": "[{s:12.6f}][  T412] ",
    "caller ids alone": "[  T412] ",
    "dmesg -r": "<4>[{s:12.6f}] ",
    "dmesg -x": "kern  :warn  : [{s:12.6f}] ",
    "dmesg -T": "[Tue Mar  5 09:41:{tick:02} 2024] ",
    "dmesg -T in German": "[Di Mär  5 09:41:{tick:02} 2024] ",
    "dmesg -T in Japanese": "[火  3月  5 09:41:{tick:02} 2024] ",
    "dmesg -H": "[  +0.{n:06}] ",
    "dmesg -d": "[{s:12.6f} <    0.001000>] ",
    "dmesg --time-format iso": "2024-03-05T09:41:07,{n:06}+01:00 ",
    "dmesg in colour": "\x1b[32m[{s:12.6f}] \x1b[0m\x1b[31m",
    "syslog": "Mar  5 09:41:{tick:02} node7 kernel: [{s:12.6f}] ",
    "syslog without uptimes": "Mar  5 09:41:{tick:02} node7 kernel: ",
    "syslog's broadcast": " kernel:",
    "rsyslog": "2024-03-05T09:41:07.{n:06}+01:00 node7 kernel: [{s:12.6f}] ",
    "RFC 5424": "<4>1 2024-03-05T09:41:07.{n:06}Z node7 kernel - - - ",
    "journalctl -o short-precise": "Mar 05 09:41:07.{n:06} node7 kernel: ",
    "journalctl -o short-full": "Tue 2024-03-05 09:41:07 CET node7 kernel: ",
    "journalctl -o short-unix": "1709628067.{n:06} node7 kernel: ",
    "journalctl -o short-monotonic": "[{s:12.6f}] node7 kernel: ",
    "kmsg": "4,{n},{us},-;",
    "kmsg with caller ids": "4,{n},{us},-,caller=T412;",
    "netconsole with a release": "6.12.4,4,{n},{us},-;",
    "Android": "<4>[{s:12.6f}]  [1:       gizmoctl:  412] ",
    "Pixel": "[{s:12.6f}] c1    412 ",
    "MediaTek": "[{s:12.6f}]-(1)[412:gizmoctl]",
    "ChromeOS": "2024-03-05T09:41:07.{n:06}Z WARNING kernel: [{s:12.6f}] ",
    "OpenWrt": "Tue Mar  5 09:41:{tick:02} 2024 kern.warn kernel: [{s:12.6f}] ",
    "Talos": "10.5.0.2: kern: warning: [2024-03-05T09:41:07.{n:09}Z]: ",
    "LAVA": "2024-03-05T09:41:07.{n:06} <4>[{s:12.6f}] ",
    "GitHub Actions": "2024-03-05T09:41:07.{n:07}Z [{s:12.6f}] ",
    "Docker Compose": "guest-1  | [{s:12.6f}] ",
    "CRI": "2024-03-05T09:41:07.{n:09}Z stdout F ",
    "minicom": "[2024-03-05 09:41:07.{n:03}] ",
    "quoted mail": "> > [{s:12.6f}] ",
    "quoted mail without uptimes": "> ",
    "indented with a tab": "\t",
}


def _journal(render):
    def entry(n, line):
        return {
            "_TRANSPORT": "kernel",
            "_HOSTNAME": "node7",
            "_BOOT_ID": BOOT_ID,
            "__REALTIME_TIMESTAMP": str(1_709_631_667_000_000 + n),
            "_SOURCE_MONOTONIC_TIMESTAMP": str(40_000_000 + n),
            "MESSAGE": line,
        }

    return lambda lines: log_of(render(entry(n, line)) for n, line in enumerate(lines))


def _compact(entry):
    return json.dumps(entry, separators=(",", ":"))


def _as_numbers(entry):
    return _compact(entry | {"MESSAGE": list(entry["MESSAGE"].encode())})


def _pretty(entry):
    return json.dumps(entry, indent="\t", separators=(",", " : "))


def _export(entry):
    return "".join(f"{name}={value}\n" for name, value in entry.items())


def _logcat(lines):
    """logd makes a tag of the word before a colon."""
    parts = (re.fullmatch(r"(?:(\w+): )?(.*)", line).groups("") for line in lines)
    return log_of(f"03-05 09:41:07.123     0     0 W {tag:8}: {text}" for tag, text in parts)


def _docker_json(lines):
    return log_of(json.dumps({"log": f"{line}\r\n", "stream": "stdout"}) for line in stamped(lines))


def _lava_yaml(lines):
    entry = {"dt": "2024-03-05T09:41:07.123456", "lvl": "target"}
    return log_of(f"- {json.dumps(entry | {'msg': f'<4>{line}'})}" for line in stamped(lines))


def _pstore(lines):
    """Part 1 is the newest text."""
    records = [f"<4>{line}" for line in stamped(lines)]
    parts = [records[at : at + 7] for at in range(0, len(records), 7)][::-1]
    return log_of(*([f"Oops#1 Part{number}", *part] for number, part in enumerate(parts, 1)))


def _folded(wrap, fold):
    wrapper = textwrap.TextWrapper(76, break_long_words=False, break_on_hyphens=False)
    return lambda lines: log_of(
        fold.join(wrapper.wrap(line)) for line in wrap(lines).decode().splitlines()
    )


def _console(lines):
    return log_of(stamped(lines))


WRAPPERS = {name: _prefixed(template) for name, template in PREFIXES.items()} | {
    "journalctl -o json": _journal(_compact),
    "journalctl -o json, with odd bytes": _journal(_as_numbers),
    "journalctl -o json-pretty": _journal(_pretty),
    "journalctl -o json-sse": _journal(lambda entry: f"data: {_compact(entry)}\n"),
    "journalctl -o export": _journal(_export),
    "logcat": _logcat,
    "Docker's JSON log": _docker_json,
    "LAVA's YAML log": _lava_yaml,
    "pstore parts": _pstore,
    "flowed mail": _folded(_console, " \n"),
    "syslog, folded in mail": _folded(_prefixed(PREFIXES["syslog without uptimes"]), "\n"),
    "dmesg --json": lambda lines: log_of(f'         "msg": {json.dumps(each)}' for each in lines),
    "cat -v": lambda lines: _console(lines).replace(b"\n", b"^[[0m^M\n"),
    "CR as syslog spells it": lambda lines: _console(lines).replace(b"\n", b"#015\n"),
    "all on one line": lambda lines: _console(lines).replace(b"\n", b" "),
    "CRLF": lambda lines: _console(lines).replace(b"\n", b"\r\n"),
    "CR CR LF": lambda lines: _console(lines).replace(b"\n", b"\r\r\n"),
    "CR": lambda lines: _console(lines).replace(b"\n", b"\r"),
    "UTF-8 with a BOM": lambda lines: "\ufeff".encode() + log_of(lines),
    "after a login prompt": lambda lines: b"node7 login: " + _console(lines),
    "no final newline": lambda lines: _console(lines).rstrip(b"\n"),
}
