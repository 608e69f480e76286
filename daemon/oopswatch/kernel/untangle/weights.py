"""The one table of weights. Every cost is a sum of weights, each times its feature's value.

Costs are roughly negative log-likelihoods: 0 is unremarkable, 3 is a missing line, and at 8 the
line is more likely to be from a dump whose beginning was never seen.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Weights:
    """The cost of each feature of giving a token to a dump, or to none."""

    # No dump takes the token.
    unowned_commonplace: float = 2.9
    unowned_opening: float = 4.4
    """A header, a rule, or the first line of a side dump."""
    unowned_other: float = 8.0
    same_caller: float = -0.5
    """Added to those when a task prints a line that is no part of its dump's grammar."""

    # The order and the timing of lines.
    grammar: float = 1.0
    """Times what the grammar charges."""
    switch: float = 0.1
    """Another dump printed the line before. A CPU tends to print a few lines in a row."""
    line_waited: float = 0.03
    line_waited_for_tail: float = 0.3
    """Also charged for each line, to an ended dump that takes a frame or a register."""
    caller_changed: float = 6.0
    clock_still: float = -3.0
    """With interrupts off, a CPU's clock can stand still for a whole report."""
    clock_backwards: float = 2.0
    overtaken: float = 2.5
    """The dump was whole when another crash began. Reports follow more often than they overlap."""
    new_registers_after_oops: float = 3.0

    # What the line says, against what the dump has said.
    same_function: float = -3.0
    other_function: float = 4.0
    same_pid: float = -3.0
    other_pid: float = 6.5
    same_address: float = -1.5
    other_address: float = 2.0
    expected_instruction: float = -1.5
    unexpected_instruction: float = 2.0
    code_left_unfinished: float = 2.0
    indented_code: float = 2.0
    """`Code:` has a space after each byte; hex dumps have it before."""
    bytes_as_numbers: float = 1.0

    # Who calls whom.
    known_call: float = -3.0
    stale_own_frame: float = -0.5
    repeated_function: float = 3.0
    stack_depth: float = 0.06
    """For each level. With nothing else to go on, the deeper stack is the less likely to go on."""
    same_module: float = -0.5
    expected_reporter: float = -2.0
    unexpected_reporter: float = 4.0
    unexpected_stack_saver: float = 3.0
    stored_trace_without_saver: float = 2.0
    reporter_above_other_code: float = 2.0
    reaches_culprit: float = -4.0
    passes_culprit: float = 4.0
    missing_reporter: float = 4.0
    bottom_twice: float = 6.0
    reenters_vfs: float = 1.0
    layer_backwards: float = 4.0
    layer_skipped: float = 1.5
    same_subsystem: float = -1.5
    shared_word: float = -0.7


WEIGHTS = Weights()
