"""Every bound and distance of the parser. Each bound is well above what a real kernel prints."""

# Bounds on memory and time.

MAX_LINE_BYTES = 8192
"""A printk record is at most 1 kB, and its JSON form a few. Longer lines lose their middle."""

MAX_REPORT_LINES = 4000
"""A stack overflow prints about 1,000 frames."""

MAX_EPISODE_LINES = 2 * MAX_REPORT_LINES
MAX_EPISODE_BYTES = 2 * 1024 * 1024
"""What is held of a console whose dumps never stop overlapping."""

MAX_OPEN_DUMPS = 16
"""The console lock lets only a few CPUs overlap."""

MAX_HOSTS = 4096
"""Machines told apart in one syslog file or journal."""

ORDER_SAMPLE_BYTES = 8192
MAX_REVERSED_BYTES = 256 * 1024 * 1024
"""How much of a saved log tells which way round it is, and the most that is turned round."""

MAX_SEARCH_LINES = 3000
"""A longer tangle keeps its greedy reading and is marked ambiguous: a search takes seconds."""

# What a checkpoint remembers.

MAX_REMEMBERED_CALLS = 256
MAX_REMEMBERED_REPORTS = 32
MAX_REPLAYED_REPORTS = 512
"""In a stream that reconnects. A ring buffer of 1 MB holds about half as many."""

MAX_KNOWN_BOOTS = 64
"""For each host, the boots that are recognised when they are shown again."""

MAX_REMEMBERED_BOOTS = 64
"""Machines whose banner, command line and test are kept."""

MAX_BOOT_LINE_CHARS = 2048
"""Of a banner or a command line. x86 allows a command line of this length."""

MAX_TEST_NAME_CHARS = 200
MAX_RUNNING_TESTS = 64

# How boots are told apart by the kernel's clock.

FINGERPRINT_FROM_S = 1.0
"""Earlier timestamps are often the same in every boot."""

CLOCK_DISORDER_S = 1.0
"""How far out of order the lines of several CPUs may be."""

# How far the parser looks back.

LOOK_BACK_BYTES = MAX_LINE_BYTES
"""The most that is read again when a crash starts: about 100 lines, for a dump under way."""

LOOK_BACK_LINES = 24
"""The usual look-back: a report's preamble, and the context that is kept with it."""

COMMAND_LINES = 3
"""How far before the banner that `dmesg` shows the command itself may be."""

PREAMBLE_LINES = 30
"""How far before its header a report's `cut here` line or message may be."""

CONTEXT_LINES = 20
"""Lines before a crash that its excerpt shows."""

LAST_LINES = 30
"""Lines shown of a machine that died without a report."""

# How long a dump stays open, in lines of other output.

REACH_UNFINISHED = 1000
REACH_ENDED = 200
REACH_UNPROVEN = 12
"""For a dump that has only a line that anybody might have printed."""

REACH_SAME_CALLER = 50
"""Within this, what a task prints during its own report is part of the report."""

REACH_SIDE_DUMP = 100
"""How far after a stall or a panic the other CPUs' stacks may start."""

IDLE_LINES = 12
"""A dump that has ended prints any tail within this."""

LINGER_LINES = 50
"""A dump that ended this long ago is closed when another begins."""

MAX_PAUSE_S = 30.0
"""By the log's own clock. The longest pause in a real report is the 10 s wait for an NMI."""

MAX_DATED_PAUSE_S = 3600.0
"""Where lines have only a date, which may say when they were collected and not printed."""

MAX_PAUSE_UNPROVEN_S = 0.5

MAX_PAUSE_BEFORE_CRASH_S = 0.5
"""A dump that has been silent for longer when another crash begins does not go on."""

MAX_PAUSE_TO_SEQUEL_S = 1.0
REACH_SEQUEL = 10
"""Between a dump and a header that follows at once. Unknown architectures need the lines."""

MAX_MESSAGE_LINES = 8
"""Of a panic's message."""

# How lines that were damaged, doubled or shuffled are recognised.

MAX_GAP_AROUND_DAMAGE_S = 2.0
"""Between the lines around a damaged timestamp, whose fractions of a second may be damaged too."""

SERIAL_LINE_S = 0.05
"""How long a slow serial line takes to print a line."""

REACH_PROGRAM_COUNTER = 40
"""From a header to its `RIP:` line, past a long list of modules."""

MAX_UNPAIRED_LINES = 16
"""With two consoles on one port, the lines of one message come together, then their copies."""

SHUFFLED_SHARE = 0.06
"""Of an episode's lines. If more are older than the line before, they may have been shuffled."""

# When an episode ends.

CHATTER_AFTER_END = 40
"""Whatever follows from most crashes follows at once: after this much chatter, nothing will."""

PSTORE_PAUSE_S = 1.0
"""An oops is saved to pstore before its panic is printed."""

STORM_LINES = 300
STORM_REST_LINES = 50
MAX_STORM_LINES = 2000
"""So that the cursor moves on in a storm, an episode of STORM_LINES ends at the next crash if no
open dump has printed for STORM_REST_LINES, and one of MAX_STORM_LINES ends there in any case."""

SILENT_HOST_LINES = 5000
"""A host that prints nothing while the others print this many lines has finished."""

# When a crash is first emitted, in seconds of silence.

HOLD_S = 0.2
"""How long the latest line waits for a continuation before it is read as it is."""

QUIET_AFTER_END_S = 0.25
QUIET_WITHOUT_END_S = 2.0

QUIET_MID_LINE_S = 2.0
QUIET_MID_LINE_IN_EPISODE_S = 10.0
"""For a header whose line has no newline yet. After another crash the wait is longer, because the
rest of the line could still show that it is part of that crash."""
