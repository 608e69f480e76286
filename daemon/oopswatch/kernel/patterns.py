"""How each shape is spelt, from Linux 3.x to 7.x. The first pattern to match a line decides.

Patterns see the line without its indent. Call trace entries are in frames.py, headers in kinds.py.
"""

from oopswatch.kernel.shapes import Shape

_WORD = r"[0-9a-f]{8,16}\b"

PATTERNS: tuple[tuple[Shape, *tuple[str, ...]], ...] = (
    # Registers: x86. Segment selectors 0033, 0023, 002b and 0073 are user mode's.
    (Shape.RAX, r"RAX: ?" + _WORD),
    (Shape.RDX, r"RDX: ?" + _WORD),
    (Shape.RBP, r"RBP: ?" + _WORD),
    (Shape.R10, r"R10: ?" + _WORD),
    (Shape.R13, r"R13: ?" + _WORD),
    (Shape.USER_IP, r"RIP: [0e]0[23]3:", r"EIP: (?:0073:|0x[0-9ab]\w{0,7}$)"),
    (Shape.INLINE_IP, r"RIP: \w{4}:.* \[inline\]", r"pc : .* \[inline\]", r"NIP .* \[inline\]"),
    (Shape.LAST_IP, r"RIP: .* RSP: ", r"RIP +\[<", r"RSP <", r"EIP: .* SS:ESP"),
    (Shape.IP, r"RIP: ", r"EIP: ", r"EIP is at "),
    (Shape.USER_RSP, r"RSP: [0e]02b:"),
    (Shape.RSP, r"RSP: \w{4}:"),
    (Shape.FLAGS, r"EFLAGS: \w+", r"ORIG_RAX: \w+"),
    (Shape.FS, r"FS: +" + _WORD),
    (Shape.CS, r"CS: +\w{4} DS"),
    (Shape.CR2, r"CR2: \w+ CR3", r"CR0: \w+ CR2"),
    (Shape.FAULT_CR2, r"CR2: \w+$"),
    (Shape.X86_DEBUG, r"DR[036]: " + _WORD, r"PKRU: "),
    (Shape.I386_REGISTERS, r"EAX: " + _WORD, r"ESI: " + _WORD, r"DS: \w{4} ES"),
    # Registers: the other architectures.
    (Shape.PSTATE, r"pstate: " + _WORD),
    (Shape.ARM64_REGISTERS, r"pc : .* pstate: ", r"sp : \w{16}", r"x\d\d? ?: " + _WORD, "pmr"),
    (
        Shape.ARM_REGISTERS,
        *(r"pc : \[<", r"sp : \w{8} ", r"r\d\d? ?: ?" + _WORD, r"Flags: [nN][zZ][cC][vV]"),
        *(r"Control: \w+ +Table", r"Register r\d+ information"),
    ),
    (Shape.LOONGARCH_REGISTERS, r"pc \w{16} ra ", r"[ast]\d \w{16} [a-u]\d ", r"CSR "),
    (Shape.LOONGARCH_REGISTERS, r"CRMD: ", r"PRMD: ", r"EUEN: ", r"ECFG: ", r"ESTAT: ", "BADV: "),
    (Shape.LOONGARCH_REGISTERS, r"PRID: ", r"ExcCode ?: "),
    (Shape.RISCV_REGISTERS, r"s?epc ?: \w+ ra : ", r"(?:gp|[ast]\d\d?) ?: \w{8,16}\b"),
    (Shape.RISCV_REGISTERS, r"s?status: \w+ s?badaddr"),
    (Shape.IP, r"pc : ", r"PC is at ", r"epc +: ", r"ERA: ", r"era +: ", r"NIP \[", "Krnl PSW ?: "),
    (Shape.LINK, r"lr : ", r"LR is at ", r"ra *: ", r"LR \[", r"LR = "),
    (
        Shape.POWERPC_REGISTERS,
        *(r"NIP: ", r"REGS: \w+ TRAP", r"MSR: +" + _WORD, r"CFAR: ", r"GPR\d\d: ", r"SOFTE: "),
        *(r"IRQMASK: ", r"DAR: ", r"DEAR: ", r"PACATMSCRATCH"),
    ),
    (Shape.S390_REGISTERS, r"R:\d T:\d IO:", r"(?:Krnl|User) GPRS: ", r"User PSW ?: "),
    (
        Shape.MIPS_REGISTERS,
        *(r"\$ ?\d+ +: " + _WORD, r"Hi +: ", r"Lo +: ", r"Status: " + _WORD, r"Cause : "),
        *(r"BadVA : ", r"PrId +: "),
    ),
    # x86 prints exactly 64 bytes of code, so fewer are the start of a line that was cut.
    (Shape.CODE_START, r"Code:(?: <?[0-9a-f]{2}>?){0,63}$"),
    (Shape.CODE, r"Code: ", r"Krnl Code: ", r"Instruction dump:"),
    (Shape.BYTES, r"<?[0-9a-f]{2}>?(?: <?[0-9a-f]{2}>?)*+$"),
    # Stacks.
    (Shape.TRACE, r"Call [Tt]race:", r"Backtrace:"),
    (Shape.TASK_OPEN, r"<TASK>$"),
    (Shape.TASK_CLOSE, r"</TASK>$"),
    (
        Shape.CONTEXT,
        *(r"</?<?(?:IRQ|SOFTIRQ|NMI|EOI|EOE|#[A-Z]{2}|ENTRY_TRAMPOLINE)>>?$", r"Exception stack\("),
        r"-{3,4} (?:interrupt|[Ee]xception): ",
    ),
    (Shape.LAST_BRANCH, r"Last Breaking-Event-Address:"),
    (
        Shape.LABEL,
        *(
            r"[Aa]llocated(?: by task .*)?:$",
            r"[Ff]reed(?: by task .*)?:$",
            r"kfence-#.* task .*:$",
        ),
        *(r"(?:Last|Second to last) (?:potentially related|call_rcu)", r"page last (?:alloc|free)"),
        *(r"Uninit was \w+ (?:to memory )?at:", r"Local variable .*created at:", r"Variable was "),
        *(r"(?:read|write|assert|race at unknown)[\w ,()-]* to \w+ of \d+ bytes", r"backtrace.*:$"),
        *(r"and is located at offset", r"\[\w+, \w+\) created by:"),
        r"(?:Allocated|Freed) in \S+ .{0,80}age=",
    ),
    # Who was running.
    (
        Shape.TASK,
        r"CPU: \d+ (?:UID: \d+ )?PID: ",
        r"Pid: \d+, comm: ",
        r"CPU: \d+ +(?:Not t|T)ainted",
    ),
    (Shape.HARDWARE, r"Hardware name: "),
    (Shape.TAINT, r"Tainted: \["),
    (
        Shape.TASK_DETAIL,
        *(r"Workqueue: ", r"task: " + _WORD, r"Process .{1,20} \(pid: ", r"Sched_ext: "),
        r"Stack guard",
    ),
    (Shape.MODULES, r"Modules linked in:"),
    (Shape.FTRACE, r"Dumping ftrace buffer:", r"\(ftrace buffer empty\)"),
    (Shape.VERSION, r"Not tainted \S+ #", r"Tainted: [GP]", r"\S+ #\d\S* (?:Not tainted|Tainted:)"),
    # Faults.
    (Shape.PAGE_TABLE, r"P(?:4D|UD|MD|TE) \w+", r", \*?p(?:4d|ud|md|te)=", r"BAD$"),
    (
        Shape.FAULT_DETAIL,
        *(
            r"#PF",
            r"PGD \w+",
            r"IP: ",
            r"\*pd(?:e|pt) = ",
            r"pgd = ",
            r"\[\w{8,16}\] (?:\*?pgd|\w+ )",
        ),
        *(r"(?:Mem|Data) abort info:", r"(?:ESR|EC|SET|EA|FSC|ISV|CM|GCS) = ", r"\w+ pgtable: "),
        *(r"Exception class = ", r"Faulting instruction address", r"Failing address: ", r"AS:\w+ "),
        *(r"Fault in \w+ (?:space )?mode", r"Current \S+ pgtable", r"(?:ESR|FAR): 0x"),
        r"(?:Task|IRQ|Overflow) stack: ",
    ),
    (
        Shape.DIE_DETAIL,
        *(r"KASAN: (?:null-ptr|probably|maybe)", r"(?:[LB]E )?(?:PAGE_SIZE=|SMP(?!:)|PREEMPT)\b"),
        *(r"CPU \d+$", r"last sysfs file: "),
        r"(?:DEBUG_PAGEALLOC|KASAN|(?:NO)?PTI)(?: [A-Z_]+)*$",
    ),
    # Around a report.
    (Shape.CUT, r"-+\[ cut here \]", r"8<--- cut here"),
    (Shape.END, r"---\[ end trace"),
    (Shape.PANIC_END, r"---\[ end Kernel panic(?! - not syncing: .)", r"Rebooting in \d+ seconds"),
    (Shape.RULE, r"={20,}$"),
    (
        Shape.PANIC_DETAIL,
        *(r"Kernel Offset: ", r"Shutting down cpus with NMI", r"SMP: (?:stopping|failed to stop)"),
        *(r"CPU features: 0x", r"Memory Limit: ", r"PHYS_OFFSET: ", r"Starting crashdump kernel"),
    ),
    (
        Shape.AFTERMATH,
        *(r"note: .{1,30}\] exited with", r"Disabling lock debugging", r"Fixing recursive fault"),
        r"BUG: Bad page \w+: \d+ messages suppressed",
    ),
    (
        Shape.HINT,
        *(r"list_(?:add|del) (?:corruption|double add)", r"refcount_t: ", r"ODEBUG: "),
        *(
            r"usercopy: ",
            r"Bad or missing usercopy",
            r"detected buffer overflow in",
            r"skbuff: skb_",
        ),
        *(
            r"\w+: detected (?:buffer overflow|field-spanning)",
            r"kasan: (?:CONFIG_KASAN|GPF could)",
        ),
        *(r"DEBUG_\w+_WARN_ON\(", r"kernel tried to execute ", r"unable to execute userspace code"),
        *(r"[Aa]ssertion failed: ", r"VERIFY\w*\(.* failed", r"ASSERT\w*\(.* failed"),
        *(r"Bad mode in \w+ ", r"NETDEV WATCHDOG: ", r"do not call blocking ops"),
        *(r"Kernel attempted to \w+ user page", r"Unexpected kernel BRK exception"),
        *(r"(?:sysrq: )?(?:SysRq : )?Trigger a crash", r"(?:Data|Instruction) bus error, "),
        *(r"Unhandled prefetch abort", r"\S{1,16}: Corrupted page table", r"traps: Missing ENDBR"),
    ),
    # Other dumps.
    (Shape.OTHER_CPU, r"NMI backtrace for cpu \d+$", r"CPU ?\d+: stopping$", r"Task dump for CPU"),
    (
        Shape.TASK_STATE,
        r"task:.{1,40} state:[A-Z]",
        r"\S.{0,15} +[RDSITt](?: +running task|(?: [0-9a-f]{8,16})? *\d+ +\d+ +\d)",
    ),
    (Shape.MEM_INFO, r"Mem-Info:"),
    (Shape.ALL_LOCKS, r"Showing all locks held"),
    (Shape.ALL_WORKQUEUES, r"Showing busy workqueues"),
    (
        Shape.ASIDE,
        *(r"FAULT_INJECTION: ", r"sysrq: (?:SysRq : )?Show ", r"unchecked MSR access error"),
        *(r"irq \d+: nobody cared", r"Showing stack for process"),
    ),
    (Shape.BOOT, r"Linux version \d"),
    (
        Shape.SHUTDOWN,
        *(r"(?:reboot: )?(?:Restarting system|Power down|System halted)", r"systemd-shutdown\["),
        r"(?:kexec(?:_core)?: )?Starting new kernel",
    ),
    (Shape.PSTORE_PART, r"(?:Oops|Panic|Emergency|Shutdown|Unknown)#\d+ Part\d+$"),
    (Shape.DROPPED, r"\*\* \d+ printk messages dropped", r"Lost \d+ message"),
    # Sanitizers.
    (Shape.ACCESS, r"(?:Read|Write) (?:of size \d+|at addr) ", r"Free of addr "),
    (
        Shape.LABEL,
        *(r"(?:Use-after-free|Out-of-bounds|Invalid) (?:read|write|free) ", r"Corrupted memory at"),
    ),
    (Shape.SHADOW, r"Memory state around", r">?[0-9a-f]{8,16}:(?: [0-9a-f]{2}){16}$", r"\^$"),
    (
        Shape.SANITIZER,
        *(r"The buggy address ", r"which belongs to the cache", r"(?:\w+ )?\d+-byte region \["),
        *(r"This frame has \d", r"\[\d+, \d+\) '", r"\(stack is not available\)", r"Pointer tag: "),
        *(r"Object at \w+, in cache", r"PID = \d+$", r"Address belongs to ", r"kfence-#\d+"),
        *(
            r"Bytes? [\d-]+ of \d+ (?:is|are) uninit",
            r"Memory access of size",
            r"Data copied to user",
        ),
        *(r"value changed: ", r"Reported by Kernel Concurrency", r"Local variable description"),
        *(r'comm ".{0,16}", pid ', r"hex dump \(first", r"(?:[0-9a-f]{2} ){1,16} +\S.{0,15}$"),
        *(
            r"INFO: (?:Slab|Object|0x)",
            r"(?:Slab|Object|Redzone|Padding|Bytes b4) +(?:0x)?" + _WORD,
        ),
        r"FIX \S+: ",
    ),
    (
        Shape.PAGE,
        *(r"page: ?(?:" + _WORD + r"|\(_+ptrval|refcount)", r"page dumped because", r"page_owner "),
        *(r"(?:anon |ksm )?flags: 0x", r"raw: " + _WORD, r"head: ?(?:\w{8}|order)", r"page_type: "),
        *(r"(?:pages's )?memcg:\w+$", r"aops:", r"bad because of flags", r"addr:\w+ vm_flags"),
        r"file:.* fault:",
    ),
    (
        Shape.UBSAN,
        *(r"shift exponent ", r"left shift of ", r"index -?\d+ is out of range", r"load of "),
        *(
            r"(?:un)?signed integer overflow",
            r"\S+ [-+*] \S+ cannot be represented",
            r"negation of ",
        ),
        *(r"division (?:by zero|of )", r"(?:member (?:access|call)|store to|reference binding) "),
        *(r"for an object of type", r"which requires \d+ byte", r"variable length array bound"),
    ),
    (Shape.RCU, r"#\d+: +\d+% system"),
    # Locks.
    (Shape.LOCKS_HELD, r"(?:\d+|no) locks? held by ", r"INFO: lockdep is turned off"),
    (Shape.LOCK, r"#\d+:(?: |$)", r"(?:" + _WORD + r" )?\(.{1,200}\)\{[-+.?]+\}\S*, at: "),
    (Shape.LOCK_PIECE, r"\($", r"[\w&>.()/#-]*\)\{[-+.?]+\}", r"#\d+$", r"/\d$", r", at: "),
    (Shape.IRQ_STAMP, r"irq event stamp: ", r"(?:hard|soft)irqs last +(?:en|dis)abled"),
    (
        Shape.LOCK_LABEL,
        *(r"-> (?:#\d+ )?\(", r"\{[A-Z-]+\} state was registered", r"\.\.\. (?:which|acquired)"),
        r"(?:IN-|INITIAL |HARDIRQ-|SOFTIRQ-)[A-Z -]+ at:",
    ),
    (
        Shape.LOCKDEP,
        *(
            r"-{4,}(?: +-{4})?$",
            r".{1,30}/\d+ (?:is trying to|just changed|is freeing|is leaving|\[HC)",
        ),
        *(
            r"but (?:task is|there are|this )",
            r"which (?:lock already|would create)",
            r"and (?:this|inter)",
        ),
        *(
            r"the (?:existing|shortest) depend",
            r"the dependencies between",
            r"other info that might",
        ),
        *(
            r"Chain exists of",
            r"Possible (?:interrupt )?unsafe",
            r"\*\*\* DEADLOCK",
            r"May be due to",
        ),
        *(
            r"stack backtrace:",
            r"inconsistent \{",
            r"rcu_scheduler_active = ",
            r"RCU used illegally",
        ),
        *(
            r"\S+:\d+ (?:suspicious|Illegal|RCU|rcu_)",
            r"[Tt]he code is fine",
            r"you didn't initialize",
        ),
        *(r"turning off the locking", r"to an? \w+-irq-unsafe", r"context-\{", r"\.\.\. key +at"),
        *(r"lock: .*\.magic: ", r"Please attach the output", r".{1,30}/\d+: Hash chain"),
    ),
    # Atomic context, stalls and hangs.
    (
        Shape.ATOMIC,
        *(r"in_atomic\(\): ", r"preempt_count: ", r"RCU nest depth: ", r"Preemption disabled at"),
        *(r"caller is ", r"last function: ", r"preempt=0x\w+ lock="),
    ),
    (
        Shape.RCU,
        *(
            r"(?:rcu: )?\s*\d+(?:-[.\w!]{3,4})?: \(\d+ (?:ticks|GPs)",
            r"(?:rcu: )?\s*\((?:t=|detected by)",
        ),
        *(r"(?:rcu: )?rcu_\w+ kthread ", r"(?:rcu: )?(?:All QSes|RCU grace-period|blocking rcu_)"),
        *(r"rcu: \s", r"rcu: Stack dump", r"Tasks blocked on level", r"Sending NMI (?:from|to)"),
        *(r"NMI backtrace for cpu \d+ skipped", r"CPU#\d+ Utilization every"),
        r"(?:watchdog: )?CPU \d+ TB:",
    ),
    (
        Shape.HUNG,
        r'"echo 0 > /proc/sys/kernel/hung',
        r"Blocked by coredump",
        r"Future hung task reports",
        r"INFO: task .* blocked on",
    ),
    (
        Shape.WORKQUEUE,
        r"workqueue \S+: flags=",
        r"pwq \d+: ",
        r"in-flight: ",
        "pending: ",
        r"pool \d+: ",
    ),
    # Memory.
    (
        Shape.MEMORY_STATE,
        *(
            r"(?:active|slab|sec|kernel_misc)_\w+:\d",
            r"(?:unevictable|mapped|free):\d",
            r"Node \d+\b",
        ),
        *(r"(?:DMA|DMA32|Normal|HighMem|Movable)(?: free:|:)", r"lowmem_reserve", r"\d+\*\d+kB"),
        *(r"\([UMEHCI]+\)", r"= \d+kB", r"\d+ (?:total pagecache )?pages\b", r"Swap cache stats"),
        *(
            r"(?:Free|Total) swap",
            r"Tasks state",
            r"\[ *(?:pid|\d+) *\] +(?:uid|\d+) ",
            r"oom-kill:",
        ),
        *(
            r"(?:memory(?:\+swap)?|swap|kmem): usage",
            r"Memory cgroup stats",
            r"\S+ cpuset=",
            r"oom_reaper: ",
        ),
    ),
    (Shape.NUMBERS, r"\d{1,7}(?: \d{1,7})*+$"),
    (
        Shape.MCE,
        r"(?:mce: |\{\d+\})?\[Hardware Error\]: (?!CPU:? ?\d|Machine check ev|Hardware error from)",
    ),
    # Raw stack and memory words.
    (
        Shape.MEMORY,
        *(
            r"Stack ?:",
            r"(?:[0-9a-f]{4,16}:? +)?[<(]?[0-9a-fX]{8,16}[>)]?(?: +[<(]?[0-9a-fX]{8,16}[>)]?)*+$",
        ),
        *(r"[#>]?[0-9a-f]{16}: \w{4,12}\s", r"\.\.\.$"),
    ),
)
