"""The stages, wired together for one stream: skip while asleep, read every line while awake."""

from collections.abc import Sequence

from oopswatch.kernel import limits
from oopswatch.kernel.events.crash import Crash
from oopswatch.kernel.lex.lexer import Lexer
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.scan.scanner import MAX_LOAD_BYTES, Line, Scanner
from oopswatch.kernel.setup.tables import KernelTables, is_weak
from oopswatch.kernel.stream.checkpoint import StreamMemory
from oopswatch.kernel.stream.host import HostReader
from oopswatch.kernel.stream.machine import RECONNECTED
from oopswatch.kernel.stream.state import StreamState

_LANDMARKS = frozenset({shapes.END, shapes.BOOT, shapes.SHUTDOWN, shapes.PSTORE_PART})

_LOOKS_FAR_BACK = frozenset({shapes.BOOT, shapes.PANIC})
"""A reboot is judged by the lines before the firmware's, and a panic takes the dump before it."""


class StreamReader:
    """Routes the tokens of one stream to a reader for each host in it."""

    def __init__(self, state: StreamState, position: int = 0, number: int = 1) -> None:
        """`position` and `number` are those of the first line that will be fed."""
        self.state = state
        self.scanner = Scanner(state.tables.triggers, state.limits_hit, position, number)
        self._lexer: Lexer | None = None
        """None while asleep."""
        self._hosts: dict[str | None, HostReader] = {}
        self._busy: dict[HostReader, int] = {}
        """The hosts that have incidents, and how many tokens had come when each last spoke."""
        self._count = 0
        self._woke_at = position
        self._floor = 0
        """The lines before this have been dealt with, and must never be read again."""
        self._restart_point = (position, state.memory)
        self._fed_at = 0.0
        self.scanner.keeps_uptime = state.boots is not None
        state.last_uptime = self.scanner.last_uptime

    @property
    def has_incidents(self) -> bool:
        """Whether any crash can still get more lines."""
        return bool(self._busy)

    @property
    def deadline(self) -> float | None:
        """When `tick` next has something to do."""
        if self._lexer is None:
            return None
        deadlines = [due for host in self._busy if (due := host.deadline) is not None]
        held = self._lexer.held
        if (
            self._lexer.is_sorting
            or self.state.found
            or (held and (deadlines or self.state.awaited_prompt or self._matters(held)))
        ):
            deadlines.append(self._fed_at + limits.HOLD_S)
        return min(deadlines, default=None)

    def restart_point(self) -> tuple[int, StreamMemory]:
        """The latest position from which reading again gives the same crashes, and the memory."""
        if self._lexer is None:
            return self.scanner.look_back_start(), self.state.memory
        return self._restart_point

    def feed(self, data: bytes, now: float) -> list[Crash]:
        """Take the next bytes. Returns the crashes of the episodes that they end."""
        scanner, state = self.scanner, self.state
        for start in range(0, len(data), MAX_LOAD_BYTES):
            scanner.load(data[start : start + MAX_LOAD_BYTES])
            while not scanner.at_end:
                if self._lexer:
                    self._read_lines(self._lexer, now)
                elif candidate := scanner.next_candidate(
                    state.awaited_clocks, state.awaited_prompt
                ):
                    self._inspect(candidate)
            scanner.trim(self._restart_point[0] if self._lexer else None)
        return self._take_found()

    @property
    def is_at_prompt(self) -> bool:
        """Whether the input stops at a prompt that may show a dead machine to be running."""
        prompt = self.state.awaited_prompt
        return bool(prompt and prompt.search(self.scanner.unfinished_line))

    def note_prompt(self) -> None:
        """Read the prompt at which the input has stopped, which no newline may ever follow."""
        self._release()
        text, at = self.scanner.unfinished_line.decode(errors="replace"), self.scanner.position
        for token in Lexer(self.state.tables.classifier).tokenize((text, 0, at, at)):
            self.state.note_prompt(token)

    def tick(self, now: float) -> list[Crash]:
        """The crashes that have been quiet for long enough."""
        if now >= self._fed_at + limits.HOLD_S:
            self._release()
        for host in self._busy:
            self.state.found += host.tick(now)
        return self._take_found()

    def close(self) -> list[Crash]:
        """End the input, and return what was still open."""
        self.state.found = self.feed(b"\n" if self.scanner.unfinished_line else b"", self._fed_at)
        self._end_episodes()
        for name in self.state.memory.machines or [""]:
            self.state.announce_last_lines(name or None, self.scanner.position, None)
        self._sleep(self.scanner.position)
        return self._take_found()

    def search_ahead(self) -> None:
        """Search the open tangles now, so that the call that ends an episode stays short."""
        for host in self._busy:
            host.episode.search_ahead()

    def use(self, tables: KernelTables) -> None:
        """Read the lines from here on with other tables."""
        self._release()
        self.state.tables, self.scanner.triggers = tables, tables.triggers
        self._lexer = self._lexer and Lexer(tables.classifier)

    def _inspect(self, line: Line) -> None:
        """Look at a line that holds a trigger. If it is worth waking for, move back before it."""
        state, scanner = self.state, self.scanner
        # The lexer is kept, since this line may have shown it the prefix of the lines before.
        lexer = Lexer(state.tables.classifier)
        tokens = lexer.tokenize(line)
        if line[0] == RECONNECTED:
            self._reconnect(line)
        elif self._is_routine_boot(tokens):
            before = scanner.before(limits.COMMAND_LINES + 1).decode(errors="replace")
            state.note_banner(tokens[0], before.rpartition(line[0])[0], [])
            scanner.forget_before(line[3])
        elif any(self._wakes(each, lexer) or self._is_body(each) for each in tokens):
            self._lexer, self._woke_at = lexer, line[2]
            scanner.seek(self._woke_at)
            scanner.rewind(far=tokens[-1].shape in _LOOKS_FAR_BACK)
            self._restart_point = (scanner.position, state.memory)
        else:
            for token in tokens:
                self._observe(token)

    def _observe(self, token: Token) -> None:
        self.state.observe(token)
        if token.host is None:
            self.state.note_clock(token)
            self.state.note_prompt(token)

    def _reconnect(self, line: Line) -> None:
        """End what is open: the lines after this one do not go on from those before."""
        self._end_episodes()
        self.state.memory = self.state.memory.reconnected(line[2])
        self.scanner.seek(line[3])
        self._sleep(line[3])

    def _end_episodes(self) -> None:
        self._release()
        for host in self._busy:
            self.state.found += host.finish()

    def _wakes(self, token: Token, lexer: Lexer) -> bool:
        if token.header and is_weak(token.header):
            # With a trigger of another header in it, it is that header's first half.
            return self.state.tables.triggers.are_in(token.text)
        return _is_landmark(token) or lexer.may_be_folded_header(token)

    def _matters(self, held: Token) -> bool:
        """Whether a crash may start or change once the lexer's latest token is read."""
        return not isinstance(held.shape, shapes.Unknown) or any(
            each.episode.awaits(held) for each in self._busy
        )

    def _is_body(self, token: Token) -> bool:
        """Whether the token may follow a header that the scan passed over: a weak or folded one."""
        if token.shape is not shapes.TRACE:
            return token.shape is shapes.TASK
        # sysrq prints hundreds of traces with no other line, and each would cost a look-back.
        before = self.scanner.before(limits.REACH_UNPROVEN + 1)
        return bool(self.state.tables.weak_triggers.find(before))

    def _is_routine_boot(self, tokens: Sequence[Token]) -> bool:
        """Whether a line is a whole banner, and so expected that no line before it need be read."""
        if len(tokens) > 1 or tokens[0].shape is not shapes.BOOT or " #" not in tokens[0].text:
            return False
        machine = self.state.memory.machine(tokens[0].host)
        return bool(machine.expects_boot) or not self.state.report_reboots

    def _is_idle(self, lexer: Lexer) -> bool:
        """Whether nothing that the lexer holds is worth staying awake for."""
        return not (lexer.is_sorting or (lexer.held and self._wakes(lexer.held, lexer)))

    def _read_lines(self, lexer: Lexer, now: float) -> None:
        """Read the next few lines, or fewer if the reader falls asleep."""
        heard_at, self._fed_at = self._fed_at if lexer.held else now, now
        for line in self.scanner.next_lines():
            if line[0] == RECONNECTED:
                self._reconnect(line)
                return
            for token in lexer.push(line):
                self._route(token, heard_at)
            heard_at = now
            if not self._busy and line[2] > self._woke_at and self._is_idle(lexer):
                if lexer.held:
                    self._observe(lexer.held)
                self.scanner.seek(line[3])
                self._sleep(max(self._floor, lexer.reordered_to))
                return

    def _release(self) -> None:
        for token in self._lexer.flush() if self._lexer else ():
            self._route(token, self._fed_at)

    def _route(self, token: Token, now: float) -> None:
        host = self._hosts.get(token.host) or self._new_host(token.host)
        self._count += 1
        if host.episode.extend(token, now):
            self._busy[host] = self._count
        else:
            self._add(host, token, now)
        if not self._count % limits.SILENT_HOST_LINES:
            for each, spoke_at in list(self._busy.items()):
                if self._count - spoke_at >= limits.SILENT_HOST_LINES:
                    self._finish(each, token)

    def _add(self, host: HostReader, token: Token, now: float) -> None:
        if host in self._busy and host.episode.ends_before(token):
            self._finish(host, token)
        host.add(token, now, is_from_pstore=self._is_saved(token))
        if host.episode.incidents:
            self._busy[host] = self._count
        elif _is_landmark(token):
            self._floor = max(self._floor, token.end)

    def _is_saved(self, token: Token) -> bool:
        """Whether a line is from a pstore dump, whose lines all have their level before them."""
        is_reordered = self._lexer is not None and token.end <= self._lexer.reordered_to
        return is_reordered and token.wrapper.startswith("<")

    def _finish(self, host: HostReader, token: Token) -> None:
        self._floor = max(self._floor, host.end)
        self.state.found += host.finish(before=token)
        del self._busy[host]
        lexer, first = self._lexer, (host.episode.tokens or [token])[0]
        # Reading cannot restart in the middle of a line, or of a pstore dump.
        if lexer and not (self._busy or lexer.is_sorting) and token.offset == token.line_offset:
            position = max(self._floor, first.line_offset)
            if position >= lexer.reordered_to:
                self._restart_point = (position, self.state.memory)

    def _new_host(self, name: str | None) -> HostReader:
        if len(self._hosts) >= limits.MAX_HOSTS:
            self._hosts = {each.host: each for each in self._busy}
        if len(self._hosts) >= limits.MAX_HOSTS:
            self.state.limits_hit["hosts"] += 1
            name = None
        return self._hosts.setdefault(name, HostReader(name, self.state))

    def _sleep(self, floor: int) -> None:
        self.scanner.forget_before(floor)
        self.state.emitted.clear()
        self._lexer, self._hosts, self._busy, self._count = None, {}, {}, 0

    def _take_found(self) -> list[Crash]:
        found, self.state.found = self.state.found, []
        return found


def _is_landmark(token: Token) -> bool:
    return token.header is not None or token.shape in _LANDMARKS
