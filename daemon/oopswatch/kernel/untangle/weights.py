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

    work_of_worker: float = -2.0
    work_of_other: float = 4.0
    frame_before_heading: float = 3.0
    stale_own_frame: float = -0.5

    same_stack: float = -1.5
    doubt_margin: float = 4.0
    # Fitted
    past_bottom: float = 4.01
    callee_count: float = 0.33
    hidden_frame: float = 1.01
    named_call: float = -7.49
    bottom_twice: float = 2.76
    function_twice: float = 1.07
    interrupted: float = -0.12
    wrapper: float = -4.23
    seen_call_in_map: float = -1.14
    call_nearby: float = -0.97
    seen_call: float = -5.68
    reversed_call: float = 2.48
    unknown_caller: float = 0.31
    unknown_callee: float = 0.01
    both_unknown: float = -1.39
    pointer_call: float = -7.48
    pointer_rivals: float = 0.16
    callee_popularity: float = 0.23
    no_call_far: float = 3.89
    no_call_same_area: float = 2.74
    no_call_same_folder: float = 2.62
    no_call_same_file: float = 1.11
    no_call_never_named: float = -3.92
    no_call_static: float = -0.60
    no_call_popularity: float = -0.10
    same_prefix: float = -1.47
    shared_word: float = -2.48
    reenters_vfs: float = 2.40
    layer_backwards: float = 4.05
    layer_skipped: float = 1.05
    next_layer: float = 0.31
    reporter_above_other_code: float = 3.74
    same_module: float = -2.24
    other_module: float = 0.60
    module_boundary: float = 0.50
    announced_function: float = -3.80
    system_call_of_worker: float = 2.75
    work_of_other_task: float = 3.43
    repeats_program_counter: float = -5.96
    repeated_function: float = 0.35
    familiar_folder: float = -0.15
    calls_earlier_frame: float = -0.36
    expected_stack_saver: float = -3.57
    unexpected_stack_saver: float = 1.10
    expected_stack_printer: float = -4.61
    unexpected_reporter: float = 1.21
    expected_reporter: float = -3.69
    stored_trace_without_saver: float = 0.83
    missing_reporter: float = 3.05
    below_machinery: float = -0.26
    reaches_culprit: float = -6.21
    machinery_goes_on: float = 1.50
    passes_culprit: float = 2.53


WEIGHTS = Weights()
