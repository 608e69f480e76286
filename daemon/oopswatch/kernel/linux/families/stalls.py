"""Lockups, RCU stalls and hung tasks, and the dumps of other CPUs and tasks that follow them."""

from oopswatch.kernel.linux import common, shapes
from oopswatch.kernel.linux.common import ONE_LINE
from oopswatch.kernel.linux.grammar import either, many, odd, opt, rare, seq, usual
from oopswatch.kernel.linux.schema import (
    Blame,
    Family,
    Header,
    OpenStall,
    Patterns,
    SideDump,
    Stall,
)

PATTERNS: Patterns = {
    shapes.OTHER_CPU: {
        r"NMI backtrace for cpu \d+$": "NMI backtrace for cpu 1",
        r"CPU ?\d+: stopping$": "CPU1: stopping",
        r"Task dump for CPU": "Task dump for CPU 1:",
    },
    shapes.TASK_STATE: {
        r"task:.{1,40} state:[A-Z]": "task:gizmoctl        state:D stack:13520 pid:412   tgid:412",
        r"\S.{0,15} +[RDSITt](?: +running task|(?: [0-9a-f]{8,16})? *\d+ +\d+ +\d)": (
            "gizmoctl        D ffff88041fa16d00     0  2171   2100 0x00000000"
        ),
    },
    shapes.ALL_LOCKS: {
        r"Showing all locks held": "Showing all locks held in the system:",
    },
    shapes.ALL_WORKQUEUES: {
        r"Showing busy workqueues": "Showing busy workqueues and worker pools:",
    },
    shapes.RCU: {
        r"#\d+: +\d+% system": "#1: 100% system,   0% softirq,   1% hardirq,   0% idle",
        r"(?:rcu: )?[\s?]*\d+(?:-[.\w!]{3,4})?: \(\d+ (?:ticks|GPs)": (
            "rcu: \t1-....: (5249 ticks this GP) idle=a1c4/1/0x4000000000000000"
        ),
        r"(?:rcu: )?rcu_\w+ kthread ": "rcu: rcu_preempt kthread starved for 10500 jiffies!",
        r"(?:rcu: )?(?:All QSes|RCU grace-period|blocking rcu_)": "rcu: RCU grace-period kthread",
        r"rcu: \s++(?!\(t=|\(detected)": "rcu: \tUnless rcu_preempt kthread gets CPU time",
        r"rcu: Stack dump": "rcu: Stack dump where RCU GP kthread last ran:",
        r"Tasks blocked on level": "Tasks blocked on level-0 rcu_node (CPUs 0-1): P412",
        r"Sending NMI (?:from|to)": "Sending NMI from CPU 0 to CPUs 1:",
        r"NMI backtrace for cpu \d+ skipped": "NMI backtrace for cpu 1 skipped: idling at",
        r"CPU#\d+ Utilization every": "CPU#1 Utilization every 4s during lockup:",
        r"(?:watchdog: )?CPU \d+ Hard LOCKUP": "watchdog: CPU 4 Hard LOCKUP",
        r"(?:watchdog: )?CPU \d+ TB:": "watchdog: CPU 4 TB:41237766201, last heartbeat",
    },
    shapes.HUNG: {
        r'"echo 0 > /proc/sys/kernel/hung': '"echo 0 > /proc/sys/kernel/hung_task_timeout_secs"',
        r"Blocked by coredump": "Blocked by coredump.",
        r"Future hung task reports": "Future hung task reports are suppressed",
        r"INFO: task .* blocked on": "INFO: task gizmod:412 is blocked on a mutex likely owned by",
    },
    shapes.WORKQUEUE: {
        r"workqueue \S+: flags=": "workqueue events: flags=0x0",
        r"pwq \d+: ": "pwq 2: cpus=1 node=0 flags=0x0 nice=0 active=2/256 refcnt=3",
        r"in-flight: ": "in-flight: 412:gizmo_work",
        r"pending: ": "pending: gizmo_work, vmstat_shepherd",
        r"pool \d+: ": "pool 2: cpus=1 node=0 flags=0x0 nice=0 hung=40s workers=3",
    },
}

_BACKTRACE_BY_NMI = r"nmi_cpu_backtrace|nmi_trigger_cpumask|rcu_dump_cpu"

LOCKUP = Stall(
    name="lockup",
    grammar=seq(
        many(shapes.RCU),
        usual(common.MODULES),
        # Before 3.10, show_regs() printed the CPU's number and the modules again.
        rare(shapes.DIE_DETAIL, common.MODULES),
        common.IRQ_STAMPS,
        common.SHOW_REGS,
        many(shapes.RCU),
    ),
    spans_tasks=True,
)
RCU_STALL = OpenStall(
    name="RCU stall",
    grammar=many(
        shapes.RCU,
        common.SHOW_TASK,
        odd(opt(common.MODULES), common.CPU_STACK),
        odd(common.CALL_TRACE),
    ),
    reporters=_BACKTRACE_BY_NMI,
    spans_tasks=True,
)
HUNG_TASK = Stall(
    name="hung task",
    grammar=seq(
        usual(shapes.VERSION),
        many(shapes.HUNG),
        common.SHOW_TASK,
        many(seq(shapes.HUNG, rare(common.SHOW_TASK)), shapes.RCU),
        common.HELD_LOCKS,
    ),
)

HEADERS = (
    Header(
        pattern=r"(?:(?:NMI )?watchdog: )?BUG: soft lockup(?: - CPU#(?P<cpu>\d{1,9}))?"
        r"(?: stuck for \d+s! (?P<site>\[.{1,30}:[1-9]\d*\]))?",
        trigger="BUG:",
        example="watchdog: BUG: soft lockup - CPU#1 stuck for 26s! [gizmoctl:412]",
        kind="soft-lockup",
        title="BUG: soft lockup in {function}",
        blame=Blame.DISPATCHED,
        alias="stall",
        family=LOCKUP,
    ),
    Header(
        pattern=r"(?:(?:NMI )?watchdog: )?(?:CPU ?\d+:? )?(?:Watchdog |self-)?detected hard LOCKUP"
        r"(?: on (?:cpu|other CPUs) (?P<cpu>\d{1,9}))?",
        trigger="LOCKUP",
        example="watchdog: Watchdog detected hard LOCKUP on cpu 1",
        kind="hard-lockup",
        title="BUG: hard lockup in {function}",
        blame=Blame.DISPATCHED,
        alias="stall",
        family=LOCKUP,
        follows=frozenset({"watchdog_overflow_callback"}),
    ),
    Header(
        pattern=r"(?:rcu: )?INFO: rcu\w* (?:self-)?detected (?:expedited )?stall",
        trigger="INFO: rcu",
        example="rcu: INFO: rcu_preempt self-detected stall on CPU",
        kind="rcu-stall",
        severity="warning",
        title="INFO: rcu detected stall in {function}",
        blame=Blame.INTERRUPTED,
        alias="stall",
        family=RCU_STALL,
    ),
    Header(
        pattern=r"(?:rcu: )?[\s?]*\((?:t=\d+ jiffies|detected by \d)",
        trigger=("(detected", "jiffies g="),
        example="rcu: \t(t=5250 jiffies g=1041 q=37 ncpus=2)",
        kind="rcu-stall",
        severity="warning",
        title="INFO: rcu detected stall in {function}",
        blame=Blame.INTERRUPTED,
        alias="stall",
        family=RCU_STALL,
        shape=shapes.RCU,
        follows=frozenset({"rcu-stall"}),
        is_late=True,
    ),
    Header(
        pattern=r"INFO: task .{1,40} can't die for more than",
        trigger="INFO: task",
        example="INFO: task gizmod:412 can't die for more than 143 seconds.",
        kind="hung-task",
        severity="warning",
        title="INFO: task can't die in {function}",
        blame=Blame.WAITER,
        alias="hang",
        family=HUNG_TASK,
    ),
    # A task's name can hold a newline, which cuts this header in two.
    Header(
        pattern=r"(?:INFO: task )?.{0,16}:\d+ blocked (?:in I/O wait )?for more than\b",
        trigger=("INFO: task", "for more than"),
        example="INFO: task gizmoctl:412 blocked for more than 122 seconds.",
        kind="hung-task",
        severity="warning",
        title="INFO: task hung in {function}",
        blame=Blame.WAITER,
        alias="hang",
        family=HUNG_TASK,
        floats=True,
    ),
    Header(
        pattern=r"BUG: workqueue lockup",
        trigger="BUG:",
        example="BUG: workqueue lockup - pool cpus=1 node=0 flags=0x0 nice=0 stuck for 58s!",
        kind="workqueue-lockup",
        title="BUG: workqueue lockup",
        blame=Blame.NOBODY,
        family=ONE_LINE,
    ),
    Header(
        pattern=r"unregister_netdevice: waiting for \S+ to become free",
        trigger="_netdevice:",
        example="unregister_netdevice: waiting for veth3 to become free. Usage count = 2",
        kind="netdev-leak",
        severity="warning",
        title="unregister_netdevice: waiting for DEV to become free",
        blame=Blame.NOBODY,
        family=ONE_LINE,
    ),
)

_OTHER_CPU = Family(
    name="other CPU",
    grammar=seq(
        # Qualcomm's kernels print the registers, then the task again with its stack.
        rare(common.TASK, common.REGISTERS, common.AFTER_REGISTERS),
        either(common.CPU_STACK, common.SHOW_TASK),
        many(shapes.RCU, shapes.PANIC_DETAIL, shapes.FTRACE, odd(shapes.PANIC_END)),
    ),
    reporters=_BACKTRACE_BY_NMI,
)
_TASK = Family(name="task", grammar=seq(many(shapes.TASK_DETAIL, shapes.MEMORY), common.CALL_TRACE))
_LOCKS = Family(name="locks", grammar=seq(many(shapes.LOCKS_HELD, common.LOCK), opt(shapes.RULE)))
_WORKQUEUES = Family(name="workqueues", grammar=many(shapes.WORKQUEUE))
_STALLS = frozenset({"soft-lockup", "hard-lockup", "rcu-stall", "hung-task"})

SIDE_DUMPS = {
    shapes.OTHER_CPU: SideDump(_OTHER_CPU, "another CPU's stack", _STALLS | {"panic"}, True),
    shapes.TASK_STATE: SideDump(_TASK, "a task's stack", frozenset({"rcu-stall"})),
    shapes.ALL_LOCKS: SideDump(_LOCKS, "held locks", _STALLS),
    shapes.ALL_WORKQUEUES: SideDump(_WORKQUEUES, "workqueues", frozenset({"workqueue-lockup"})),
}
