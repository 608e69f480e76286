"""The one table of weights. Every cost is a sum of weights, each times its feature's value.

Costs are roughly negative log-likelihoods: 0 is unremarkable, 3 is a missing line, and at 8 the
line is more likely to be from a dump whose beginning was never seen. tools/fit_weights.py fits the
weights that stand under "Fitted"; the others are set by judgement.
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
    switch: float = 0.1
    """Another line came after the dump's last. A CPU tends to print a few lines in a row."""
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
    old_registers_after_header: float = 5.0
    """A dump with only its header would skip ahead to registers that another has shown."""

    # What the line says, against what the dump has said.
    same_function: float = -3.0
    other_function: float = 4.0
    same_pid: float = -3.0
    other_pid: float = 6.5
    same_cpu_or_comm: float = -1.0
    other_cpu_or_comm: float = 4.0
    expected_workqueue: float = -2.0
    unexpected_workqueue: float = 4.0
    own_system_call: float = -3.0
    """The system call whose number is among the user's registers is on the dump's stack."""
    same_address: float = -1.5
    other_address: float = 2.0
    expected_instruction: float = -1.5
    unexpected_instruction: float = 2.0
    code_left_unfinished: float = 2.0
    indented_code: float = 2.0
    """`Code:` has a space after each byte; hex dumps have it before."""
    bytes_as_numbers: float = 1.0

    # Frames that labelled stacks say nothing about.
    other_offset: float = 8.0
    stale_own_frame: float = -0.5
    twin_frame: float = -1.25
    """For each frame above it, if another dump's stack is the same down to this one."""
    expected_stack_saver: float = -3.5
    unexpected_stack_saver: float = 1.5
    stored_trace_without_saver: float = 1.0

    # Fitted: the map shows that a frame's function calls the one before.
    named_call: float = -7.6
    pointer_call: float = -9.51
    hidden_frame: float = 1.19
    """For each inlined function, macro or tail call between the two."""
    callee_count: float = 0.25
    caller_count: float = 0.26
    pointer_rivals: float = 0.32
    """These three count for each doubling of the functions that could be in one's place."""
    call_nearby: float = -1.28
    generated_wrapper: float = -5.61
    seen_known_call: float = -1.38

    # Fitted: the map has both functions, and shows no call.
    no_call_same_file: float = -0.36
    no_call_same_folder: float = 0.91
    no_call_same_area: float = 2.18
    no_call_far: float = 3.35
    no_call_shared_word: float = -1.76
    no_call_of_helper: float = 1.76
    callee_never_named: float = -2.59
    """Nothing in the map calls the callee or takes its address: the map has missed its caller."""
    reversed_call: float = 1.79

    # Fitted: the map lacks a function.
    one_unknown: float = 0.29
    both_unknown: float = -0.59
    same_prefix: float = -2.62
    shared_word: float = -2.81

    # Fitted: other evidence on the two functions.
    seen_call: float = -4.09
    """An earlier clean stack, or one that is being printed, shows the call."""
    same_module: float = -1.59
    other_module: float = 0.55
    module_boundary: float = 0.16
    function_twice: float = 1.59
    bottom_twice: float = 2.67
    past_bottom: float = 2.93
    next_layer: float = 1.54
    thread_below_system_call: float = 1.13
    layer_skipped: float = 1.4
    layer_backwards: float = 4.66
    reenters_vfs: float = 2.81

    # Fitted: a frame against the rest of its dump.
    announced_function: float = -5.42
    system_call_of_worker: float = 1.85
    work_of_other_task: float = 3.63
    repeats_program_counter: float = -6.68
    repeated_function: float = 2.86
    expected_stack_printer: float = -4.93
    expected_reporter: float = -3.06
    unexpected_reporter: float = 2.99
    missing_reporter: float = 2.74
    reporter_above_other_code: float = 1.36
    reaches_culprit: float = -6.67
    machinery_goes_on: float = 0.59
    passes_culprit: float = 2.11

    # Fitted: doubt.
    doubt_margin: float = 4.5
    """A stack is in doubt if a reading that costs less than this much more gives another."""


WEIGHTS = Weights()
