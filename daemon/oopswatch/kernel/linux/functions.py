"""What a function's name says of its role: never to blame, a dispatcher, a stack's bottom.

Each entry is a regular expression, searched for in a function's name. Machinery is matched at the
start of a word, allowing for the k of `kstrdup` and the v of `vsnprintf`. That takes in the
drivers' own wrappers, such as `edma_readl`. A word that drivers also use in another sense, as in
`ice_get_strings` or `drm_atomic_set_crtc`, is tied to the start or the end of the name.
"""

from collections.abc import Callable
from functools import lru_cache

from oopswatch.kernel.linux.arch import ARCHITECTURES
from oopswatch.kernel.linux.demangle import demangle
from oopswatch.kernel.linux.regex import lazy_regex

_OWNER = r"^_*(?:[a-z0-9]+_+)?[kv]?"
"""The start of a name, and at most one word: the `nla_` of `nla_memcpy`."""

_REPORTING = r"""
    __sanitizer __asan __hwasan kasan __msan kmsan kcsan_ __tsan ubsan
    ^handle_(?:overflow|null_ptr_deref|misaligned_access|object_size_mismatch)$
    kfence_(?:report|guarded|handle)
    ^_*check_(?:memory_region|heap_object|object(?:_size)?$)
    read_word_at_a_time _once_\w*nocheck
    print_address_description print_report print_usage_bug print_unlock
    (?<![^:])_*v?panic(?!_nand) panic(?:$|_on_|_recover)
    __warn warn_slowpath warn_alloc warn_bogus report_bug fixup_bug handle_bug bug_handler
    assertfail assert_failed ^ass(?:fail|warn)$ (?:get|add|print)_taint stack_chk_fail fortify
    usercopy_(?:warn|abort) should_fail
    show_stack dump_stack walk_stack dump_backtrace unwind_backtrace ^show_trace ^dump_trace$
    stack_trace_consume_entry arch_stack_walk stack_trace_save ^stack_depot_ ^print_trailer$
    _call_trace$ ^lbug_with_loc ^oops_(?:begin|end)$ ^page_fault_oops$
"""
_TRAP_ENTRY = r"""
    (?:^|do_|exc_|handle_)invalid_op$ ^do_error ^_*(?:do|handle|bad|kernel|kgdb)_\w*trap$
    ^do_trap(?!_ecall) ^die$ program_check_ _indirect_thunk_ ^srso_
    exc_control_protection$ ^do_kernel_cp_fault$
    ^__do_kernel_fault$ ^do_(?:translation|tag_check)_fault$ ^do_mem_abort$ ^do_bad_area$
    ^el1h?_(?:64_)?(?:abort|sync|da|dbg) ^brk_handler$ ^do_debug_exception$ ^call_break_hook$
    ^(?:do|arm64)_\w*serror ^el[01][ht]?_(?:64_|32_)?error ^nmi_panic
    ^segv(?:_handler)?$ ^(?:sig|hard)_handler
"""
_PRINTING = r"""
    ^string(?:$|_nocheck|_(?:un)?escape) ^(?:(?:default|restricted|check)_)?pointer(?:_msg)?$
    ^(?:widen|symbol|resource|hex|bitmap(?:_list)?|mac_address)_string
    ^ip[46]?(?:_addr|_compressed)?_string
    ^(?:escaped|uuid|pointer|fourcc|flags|device_node|fwnode(?:_full_name)?)_string$
    ^dev_driver_string$ snprintf scnprintf kasprintf kvasprintf printk va_format hex_dump
    ^_*(?:net)?dev_(?:info|notice|warn|err|alert|crit|emerg)(?:_probe)?$
"""
_ALLOCATION = r"""
    alloc_pages?(?![a-z]) alloc_frozen_pages [a-z]*[mzc]alloc krealloc kmem_cache_(?:alloc|free)
    ^_*kmem_cache ^allocate_slab$ ^_*(?:do_|memcg_)?slab_(?!build)
    slab_(?:object|page|node|obj_exts)$ slab_\w+_hook ^check_valid_pointer$
    ^_*kv?free(?:_const|_sensitive)?$ kfree_skb sk_skb_reason_drop memdup strn?dup
    get_page_from_freelist ^rmqueue
    ^ida_(?:free|destroy) ^find_and_remove_object$
"""
_PAGE_CACHE = r"""
    folio_alloc filemap_alloc_folio __filemap_get_folio find_or_create_page do_read_cache_folio
    read_cache_page pagecache_get_page grab_cache_page_write_begin ^(?:un)?lock_page
    ^_*folio_(?:un)?lock$ ^mark_buffer_ ^find_(?:lock|get)_entr ^truncate_inode_pages
"""
_LOCKS = r"""
    lockdep ^_*(?:s?rcu_(?:try_)?)?lock_(?:acquire|release) h?lock_class ^mark_lock _held_locks
    ^perf_trace
    ^check_(?:prevs?_add|noncircular|deadlock|wait_context)$ ^validate_chain$ ^print_\w+_bug
    trace_(?:hard|soft)irq bh_(?:en|dis)able raw_spin_rq
    (?:spin|read|write)_(?:try|un)?lock(?![a-z])
    ^down$ ^up$ down_(?:read|write|trylock|interruptible|killable|timeout)
    (?<!wake_)(?<!set_)up_(?:read|write)(?![a-z])
    ^_*(?:rt_|ww_)?mutex_ ^rwsem_ ^rwbase_ ^rtlock_ _rt_mutex$ owner_on_cpu
    ^local_(?:try)?lock_
    osq_(?:un)?lock seqprop_assert ^_*might_(?:fault|sleep|resched) (?:init|cleanup)_srcu_struct
"""
_ATOMIC_OPS = "(?:dec|inc|read|set|or|xor|and|add|sub|fetch|xchg|cmpxchg|try)"
_COUNTERS = rf"""
    ^_*(?:(?:raw|arch|generic|ll_sc|lse|instrument|rust_helper)_)?atomic(?:64|_long)?_{_ATOMIC_OPS}
    (?:set|clear|change|test)_bits?(?![a-z]) ^_*refcount_ ^kref_ ref_tracker
    ^_*percpu_(?:ref|counter)_(?:get|put|tryget|add|sub)
"""
_ACCESSORS = rf"""
    {_OWNER}mem(?:cpy|cmp|set|chr|move|scan) ^bcmp$
    str(?:n?cmp|[lns]?cpy|n?len|n?str|n?chr|[nl]?cat|n?casecmp)
    copy_(?:to|from)_(?:iter|user(?:$|_(?:no|in|it|ll|nmi|mc|mem|page|std|key|[a-z]+io$|flush)))
    copy_(?:page|folio)_(?:to|from)_iter ^copy(?:in|out)$ ^_*copy_(?:user|mc)_ ^rep_(?:movs|stos)_
    ^_*(?:put|get)_user(?:$|_(?:\d|nocheck|asm|bad|fn|handle)) get_user_pages
    _(?:user|and)_mem(?:cpy|set)$ ^skb_\w+_pointer$ ^copy_(?:mount_)?string
    ^(?:(?:of|device|fwnode)_property_\w+|_*sysfs_match|match|nla_put|usb|tty_insert_flip)_string
    ^vfs_parse_fs_string$
    (?:read|write)[bwlq]$ ^io(?:read|write)\d logic_(?:in|out)
    ^crc(?:\d|_(?:itu|ccitt|t10|pcl)) ^extract_(?:user|iter)_to_sg$ ^__phys_addr
"""
_CONTAINERS = r"""
    ^_*(?:bio_|[hp])?list_(?:add|del|replace|move|splice)
    ^_*rb_(?:erase|insert|first|last|next|prev|replace|link|rotate|add|find|left|set_|red_)
    ^klist_ ^_*xas?_ rhashtable_lookup
    ^skb_(?:put|push|pull)$
"""
_TIMERS_AND_WORK = r"""
    debug_object _is_static_object ^_*(?:try_to_)?del_timer ^_*timer_delete ^_*mod_timer$
    lock_timer_base
    ^_*(?:start_|kthread_|btrfs_|ieee80211_)?(?:flush|cancel|disable|queue|insert)_(?:delayed_)?work
    ^_*timer_shutdown ^sk_stop_timer try_to_grab_pending ^(?:btrfs_)?(?:drain|destroy)_workqueue
    __wake_up finish_wait ^kthread_stop ^complete$ ^_*(?:try_)?wait_for_completion
"""
# Subsystems are named one by one: syzbot blames the driver for `tty_unregister_device`, but not
# for `video_unregister_device`, so no pattern for registration as a whole gives its titles.
_PLUMBING = rf"""
    ^_*kobject_ add_uevent_var get_device_parent ^(?:put|get)_device$ devres_release_all
    ^_*device_(?:add|del|unregister|destroy|release|for_each_child|remove_file)
    {_OWNER}device_(?:add|del|delete)$ device_unregister(?:_entity|_subdev)?$
    ^(?:of_)?platform_device_(?:destroy|release)$
    ^_*(?:dpm_)?sysfs_remove
    hwrng_(?:un)?register i2c_(?:del_adapter|unregister_device) __unregister_(?:client|dummy)
    tty_(?:port_)?unregister_
    rollback_registered ^_*unregister_netdev
    dummy_urb_enqueue usb_kill_(?:urb|anchored_urbs) usb_control_msg usb_(?:hcd_)?submit_urb
    ^iput(?:_final)?$ ^ihold$ ^(?:drop|inc|clear|set)_nlink$ ^(?:fast_)?dput$
"""

_DRIVER_HELPERS = r"""
    hrtimer_(?:active|cancel|try_to_cancel|start|init|setup|forward) (?:remove|enqueue)_hrtimer
    lock_hrtimer_base timerqueue_(?:add|del) add_timer enqueue_timer detach_if_pending
    init_timer_key timer_init_key tasklet_(?:kill|unlock|init|setup|(?:hi_)?schedule)
    napi_(?:disable|enable|schedule|hash_|complete_done) netif_napi_(?:add|del)
    (?:free|enable|disable|synchronize)_irq(?:_nosync)?$ kthread_(?:park|unpark)$
    wake_up_process try_to_wake_up complete_all swake_up (?:add|remove)_wait_queue prepare_to_wait
    idr_ radix_tree_ kfifo_ skb_(?:dequeue|unlink|queue_(?:head|tail|purge))
    dma_(?:pool_|(?:alloc|free)_attrs)
"""
"""What fails on an object that a driver passed in. syzbot blames these, unlike machinery."""

_WAITING = r"""
    (?:re)?sched (?<=_)(?:slow)?lock(?:ed)?(?![a-z]) down(?![a-z]) rwsem completion kthread
    wait [a-z]+wait(?![a-z]) synchronize context_switch switch_to rcu_barrier usb_bulk_msg
"""

_DISPATCHERS = r"""
    do_syscall_ ^(?:x64|ia32)_sys_call$ do_fast_syscall_ do_int80_ sysenter_dispatch tracesys_phase2
    ^entry_SYSCALL ^system_call el0_svc invoke_syscall ret_fast_syscall ret_from_syscall
    ^syscall_handler$ ^do_trap_ecall_u$ ^_*do_syscall$ exit_to_usermode syscall_return_slowpath
    process_one_work process_scheduled_works smpboot_thread_fn ^kthread$ ret_from_fork
    ^worker_thread$ ^do_idle$
    start_secondary cpu_startup_entry ^do_one_initcall$
    do_softirq handle_softirqs run_ksoftirqd netif_receive_skb call_timer_fn _run_timers
    run_timer_softirq hrtimer_run __run_hrtimer
    vfs_(?:read|write|ioctl) (?:vfs|do)_iter_(?:read|write) call_(?:read|write)_iter new_sync_
    compat_ioctl blkdev_(?:driver_)?ioctl ^do_dentry_open$ ^vfs_(?:open|fallocate|fsync)
    ^mmap_region$ ^__fput$
    ^_*sock_(?:sendmsg|recvmsg|release|mmap) sock_(?:do_)?ioctl sock_common_[gs]etsockopt
    ^do_sock_[gs]etsockopt$ ^kernel_(?:[gs]etsockopt|listen|accept) sk_common_release
    (?:sys|SYSC|SyS)_(?:socketpair|connect|ioctl|listen|accept|setsockopt)$
    rtnetlink_rcv_msg nfnetlink_rcv_msg netlink_dump
    ^__do_fault$ ^_*do_page_fault$ ^page_fault$
"""

ALLOCATORS = "kmalloc|krealloc|slab|kmem|vmalloc|vzalloc"
USB_TRANSFERS = "usb_(?:start_wait_urb|bulk_msg|interrupt_msg)"
"""Machinery for some kinds of crash only."""

_BOTTOM = r"system_call(?!_exception)|ret_from_(?:fork|kernel_\w*thread)$|secondary_startup"
"""Where stacks end on several architectures."""

_LAYERS = (
    r"_*(?:vfs|sock)_(?:read|write|ioctl|sendmsg|recvmsg)|process_one_work|process_scheduled",
    r"ksys_|_+(?:do_|se_|x64_|ia32_|arm64_)?sys_|S[yY]SC?_|worker_thread$|smpboot_thread_fn",
    r"_*do_(?:fast_|int80_)?syscall|x64_sys_call|invoke_syscall|(?:do_)?el0|kthread$"
    r"|do_trap_ecall_u|system_call_exception",
)
"""What every system call and work item passes through, from the inside out."""

_LAYER = lazy_regex("|".join(f"({each})" for each in _LAYERS))

_CACHED = 8192


def matcher(pattern: str) -> Callable[[str], bool]:
    """A test of whether a function's name holds the pattern, which is compiled when first used."""

    regex = lazy_regex(pattern)
    return lru_cache(_CACHED)(lambda function: regex.search(function) is not None)


def _any_of(*tables: str) -> str:
    return "(?:" + "|".join(" ".join(tables).split()) + ")"


def _at_a_word(*tables: str) -> str:
    """Entries that are tied to the start of a name are tried only there, which is much faster."""
    entries = " ".join(tables).split()
    tied = [each[1:] for each in entries if each.startswith("^")]
    free = [each for each in entries if not each.startswith("^")]
    return rf"^{_any_of(*tied)}|(?:(?<![^_:])[kv]{{0,2}}|(?=_)){_any_of(*free)}"


is_machinery = matcher(
    _at_a_word(
        *(_REPORTING, _TRAP_ENTRY, _PRINTING, _ALLOCATION, _PAGE_CACHE, _LOCKS, _COUNTERS),
        *(_ACCESSORS, _CONTAINERS, _TIMERS_AND_WORK, _PLUMBING),
    )
)
is_driver_helper = matcher("^_*" + _any_of(_DRIVER_HELPERS))
is_waiting = matcher(r"(?<![^_])" + _any_of(_WAITING))
is_die = matcher(r"^(?:notify_die|_*die)$")
prints_oops = matcher(r"^(?:_*die|oops_(?:begin|end)|page_fault_oops)$")
is_exception_entry = matcher(
    r"^(?:el1h?_(?:64_)?(?:sync|da|ia|dbg|undef)|__(?:dabt|pabt|und)_svc|asm_exc_\w+|page_fault)$"
)
is_scheduler = matcher(r"^_*(?:preempt_)?schedule(?:_idle|_common|_irq)?$")
starts_thread = matcher(r"^(?:kthread$|ret_from_fork|worker_thread$|do_idle$|cpu_startup_entry)")
starts_cpu = matcher(r"^(?:(?:secondary_)?start_kernel|start_secondary)$")
is_task_exit = matcher(r"^(?:do_exit|make_task_dead|rewind_stack\w+)$")
takes_crash_dump = matcher(r"crash_kexec|mrdump|ipanic")
is_dispatcher = matcher(_any_of(_DISPATCHERS))
is_timer_interrupt = matcher(_any_of(*(each.timer_functions for each in ARCHITECTURES)))
is_bottom = matcher("^" + _any_of(_BOTTOM, *(each.bottom_functions for each in ARCHITECTURES)))
prints_stack = matcher(
    r"^(?:_*dump_stack|show_stack|dump_backtrace|walk_stackframe|unwind_backtrace)"
)
enters_interrupt = matcher(
    r"^(?:el1h?_(?:64_)?(?:irq|sync)$|__irq_svc$|ret_from_intr$|apic_timer_interrupt$|\w+_common_virt$)"
)
serves_interrupt = matcher(
    r"^(?:asm_|__)?(?:sysvec_|common_interrupt|irq_exit|do_IRQ$|handle_domain_irq|el[01]_interrupt)"
)
crosses_to_user = matcher(
    r"^_*(?:do_(?:user_addr|page|translation)_fault|(?:asm_)?exc_page_fault|handle_page_fault"
    r"|(?:arch_)?do_signal|do_notify_resume|task_work_run)|exit_to_user_mode"
)
"""What runs when user space faults, or is returned to."""
serves_user = matcher(
    r"^(?:ksys_|_+(?:do_|se_|x64_|ia32_|arm64_)?sys_|S[yY]SC?_|_*do_(?:fast_|int80_)?syscall|x64_sys_call"
    r"|entry_SYS|invoke_syscall|(?:do_)?el0|system_call|do_trap_ecall_u)"
)
runs_work = matcher(r"^(?:process_one_work|process_scheduled_works|worker_thread)$")
saves_stack = matcher(r"^(?:kasan_(?:save|set)_|save_stack|set_track|stack_trace_save)")


@lru_cache(_CACHED)
def layer_of(function: str) -> int:
    """How far out in a stack the function always is: 0 for most, and highest for the bottom."""
    if is_bottom(function):
        return len(_LAYERS) + 1
    found = _LAYER.match(function)
    return (found and found.lastindex) or 0


@lru_cache(_CACHED)
def plain_name(function: str) -> str:
    """A function's name without what compilers append, such as `.isra.0` or `.cold`."""
    return function.partition(".")[0].partition("$")[0].removesuffix("_noprof")


@lru_cache(_CACHED)
def name_of(function: str) -> str:
    """A function's name as people write it: demangled, and without a compiler's suffix."""
    return demangle(plain_name(function))
