"""What the builder finds in source, seen through the reader."""

import pytest

from oopswatch.kernelmap import KernelMap, Linkage
from tests.kernelmap.trees import function, write_map

KERNEL = {
    "init/main.c": """
        int do_one_initcall(initcall_t fn)
        {
            return fn();
        }
    """,
    "include/linux/work.h": """
        #define __INIT_WORK(_work, _func) \\
            do { (_work)->func = (_func); } while (0)
        #define INIT_WORK(_work, _func) __INIT_WORK((_work), (_func))
        #define kmalloc(...) alloc_hooks(kmalloc_noprof(__VA_ARGS__))
        static inline void *kmalloc_noprof(size_t size) { return __kmalloc_noprof(size); }
        static inline int vfs_read(void) { return -ENOSYS; }
    """,
    "mm/slub.c": function("__kmalloc_noprof"),
    "kernel/work.c": """
        static void process_one_work(struct worker *worker, struct work_struct *work)
        __releases(&pool->lock)
        {
            worker->current_func = work->func;
            worker->current_func(work);
        }
        static int kthread(void *_create)
        {
            int (*threadfn)(void *data) = create->threadfn;
            threadfn(data);
        }
        int kthread_run(int (*threadfn)(void *data), void *data)
        {
            create->threadfn = threadfn;
        }
        static void call_timer_fn(struct timer_list *timer, void (*fn)(struct timer_list *))
        {
            fn(timer);
        }
        static void expire_timers(struct timer_list *timer)
        {
            fn = timer->function;
            call_timer_fn(timer, fn);
        }
    """,
    "fs/read.c": """
        ssize_t vfs_read(struct file *file)
        {
            /* demo_probe(file); } */
            log("demo_probe(%d) {", '}');
        #ifdef CONFIG_ODD
            if (a) {
        #else
            if (b) {
        #endif
                return file->f_op->read_iter(file);
            }
            call_int_hook(file_permission, file);
        }
        SYSCALL_DEFINE1(read, unsigned int, fd)
        {
            return vfs_read(fd);
        }
    """,
    "arch/x86/entry/entry_64.S": """
        SYM_CODE_START(entry_SYSCALL_64)
            swapgs
        SYM_INNER_LABEL(entry_SYSCALL_64_after_hwframe, SYM_L_GLOBAL)
            call    do_syscall_64   /* call vfs_read */
        SYM_CODE_END(entry_SYSCALL_64)
    """,
    "arch/x86/entry/common.c": function("do_syscall_64")
    + "DEFINE_IDTENTRY_RAW(exc_page_fault)\n{\n\tvfs_read(0);\n}\n",
    "drivers/demo.c": """
        static int demo_buffered_read(struct file *file) {
            buffer = kmalloc(8);
            return 0;
        }
        static int demo_read(struct file *file) { return demo_buffered_read(file); }
        static void demo_work(struct work_struct *work) { }
        static void demo_tick(struct timer_list *timer) { }
        static int demod(void *data) { }
        static int demo_reset(void) { }
        static int demo_permission(void) { }
        static const struct file_operations demo_fops = {
            .read_iter = demo_read,
        };
        static int (*const demo_commands[])(void) = { [RESET] = demo_reset, };
        static struct security_hook_list hooks[] = {
            LSM_HOOK_INIT(file_permission, demo_permission),
        };
        static int
        demo_probe(void)
        {
            INIT_WORK(&demo->work, demo_work);
            demo->timer.function = demo_tick;
            kthread_run(demod, NULL);
            demo_commands[command]();
        }
        module_init(demo_probe);
    """,
    "arch/x86/entry/syscalls/syscall_64.tbl": "# A comment\n17\tcommon\tread\tsys_read\n",
    "tools/perf/main.c": function("perf_main"),
}


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    return KernelMap([write_map(tmp_path_factory.mktemp("map") / "k.map", KERNEL)], shipped=False)


@pytest.mark.parametrize(
    ("caller", "callee", "hidden_frames"),
    [
        ("demo_read", "demo_buffered_read.isra.0", 0),
        ("demo_buffered_read", "__kmalloc_noprof", 1),
        ("demo_read.cold", "__kmalloc", 2),
        ("__x64_sys_read", "vfs_read", 0),
        ("SyS_read", "vfs_read", 0),
        ("asm_exc_page_fault", "vfs_read", 0),
        ("entry_SYSCALL_64_after_hwframe", "do_syscall_64", 0),
    ],
)
def test_calls_by_name(kernel, caller, callee, hidden_frames):
    call = kernel.call(caller, callee)
    assert (call.hidden_frames, call.rivals) == (hidden_frames, None)


@pytest.mark.parametrize(
    ("caller", "callee"),
    [
        ("vfs_read", "demo_read"),
        ("vfs_read", "demo_buffered_read"),
        ("vfs_read", "demo_permission"),
        ("process_one_work", "demo_work"),
        ("kthread", "demod"),
        ("call_timer_fn", "demo_tick"),
        ("demo_probe", "demo_reset"),
        ("do_one_initcall", "demo_probe"),
        ("do_syscall_64", "__arm64_sys_read"),
    ],
)
def test_calls_by_pointer(kernel, caller, callee):
    call = kernel.call(caller, callee)
    assert call.hidden_frames == 0
    assert call.rivals >= 1


@pytest.mark.parametrize(
    ("caller", "callee"),
    [
        ("vfs_read", "demo_probe"),
        ("vfs_read", "demo_work"),
        ("demo_buffered_read", "demo_read"),
        ("entry_SYSCALL_64", "do_syscall_64"),
        ("vfs_read", "no_such_function"),
    ],
)
def test_comments_strings_and_other_slots_make_no_call(kernel, caller, callee):
    assert kernel.call(caller, callee) is None


def test_system_calls_are_known_by_number(kernel):
    assert (kernel.system_call(17), kernel.system_call(18)) == ("sys_read", None)


def test_a_function_is_placed_at_its_definition_and_not_at_its_stub(kernel):
    function = kernel.function("vfs_read")
    assert (function.files, function.linkage) == (("fs/read.c",), Linkage.GLOBAL)
    function = kernel.function("demo_probe")
    assert (function.files, function.linkage) == (("drivers/demo.c",), Linkage.STATIC)


@pytest.mark.parametrize("name", ["INIT_WORK", "perf_main", "log", "", ".read_iter"])
def test_macros_user_space_and_undefined_names_are_no_functions(kernel, name):
    assert kernel.function(name) is None


def test_the_later_tree_decides_the_path_and_both_give_calls(tmp_path):
    old = {"fs/cifs/file.c": function("cifs_open", "old_helper") + function("old_helper")}
    new = {"fs/smb/file.c": function("cifs_open", "new_helper") + function("new_helper")}
    both = KernelMap([write_map(tmp_path / "both.map", old, new)], shipped=False)
    assert both.file_of("cifs_open") == "fs/smb/file.c"
    assert both.call("cifs_open", "old_helper")
    assert both.call("cifs_open", "new_helper")


def test_line_ends_a_byte_order_mark_and_broken_source_do_no_harm(tmp_path):
    files = {
        "dos.c": "\ufeff" + function("dos_open", "dos_read").replace("\n", "\r\n"),
        "cut.c": function("cut_first") + "int cut_second(void)\n{\n\tif ((((((a /* never closed",
    }
    driver = KernelMap([write_map(tmp_path / "driver.map", files)], shipped=False)
    assert driver.call("dos_open", "dos_read")
    assert driver.file_of("cut_first") == driver.file_of("cut_second") == "cut.c"
