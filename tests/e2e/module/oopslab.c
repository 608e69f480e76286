// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Crashes on CPU 0 while CPU 1 prints. For test guests only.
 *
 *   insmod oopslab.ko          a NULL dereference in oopslab_read_port
 *   insmod oopslab.ko warn=1   a WARNING in oopslab_check_port
 *
 * insmod returns once the report is out, and the module can be removed and loaded again.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/completion.h>
#include <linux/delay.h>
#include <linux/kdebug.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/sched/task.h>

static bool warn;
module_param(warn, bool, 0);
MODULE_PARM_DESC(warn, "WARN instead of dereferencing NULL");

struct port {
	char name[64];
	int speed;
};

/* Volatile, so that the compiler cannot see the NULL and emit a trap of its own. */
static struct port *volatile missing_port;
static atomic_t lines_printed;
static bool hushed;
static DECLARE_COMPLETION(crash_begun);

static void await_chatter(void)
{
	int enough = atomic_read(&lines_printed) + 2;

	while (atomic_read(&lines_printed) < enough)
		cpu_relax();
}

/*
 * Runs before an oops's end marker, so the report is tangled however the host schedules us.
 * The chatter ends here, or a slow host would let it push the oops out of pstore's record.
 */
static int on_die(struct notifier_block *block, unsigned long event, void *data)
{
	if (event == DIE_OOPS) {
		await_chatter();
		WRITE_ONCE(hushed, true);
	}
	return NOTIFY_DONE;
}

static struct notifier_block die_notifier = { .notifier_call = on_die };

static __always_inline int port_speed(struct port *port)
{
	return READ_ONCE(port->speed);
}

static __attribute__((noipa)) int oopslab_read_port(struct port *port)
{
	return port_speed(port);
}

static __attribute__((noipa)) int oopslab_check_port(struct port *port)
{
	return WARN_ON(!port);
}

static int oopslab_crasher(void *unused)
{
	complete(&crash_begun);
	await_chatter();
	pr_info("result %d\n",
		warn ? oopslab_check_port(missing_port) : oopslab_read_port(missing_port));
	return 0;
}

static int oopslab_chatter(void *unused)
{
	while (!kthread_should_stop()) {
		if (!READ_ONCE(hushed))
			pr_info("chatter %d\n", atomic_read(&lines_printed));
		atomic_inc(&lines_printed);
		usleep_range(200, 400);
	}
	return 0;
}

static struct task_struct *start_on(int cpu, int (*body)(void *), const char *name)
{
	struct task_struct *task = kthread_create(body, NULL, "%s", name);

	if (IS_ERR(task))
		panic("cannot start %s", name);
	get_task_struct(task);
	kthread_bind(task, cpu);
	wake_up_process(task);
	return task;
}

static void join(struct task_struct *task)
{
	kthread_stop(task);
	put_task_struct(task);
}

static int __init oopslab_init(void)
{
	struct task_struct *chatter, *crasher;

	if (num_online_cpus() < 2)
		return -ENODEV;
	register_die_notifier(&die_notifier);
	chatter = start_on(1, oopslab_chatter, "oopslab-chatter");
	crasher = start_on(0, oopslab_crasher, "oopslab-crasher");
	wait_for_completion(&crash_begun);
	join(crasher);
	join(chatter);
	unregister_die_notifier(&die_notifier);
	return 0;
}

static void __exit oopslab_exit(void)
{
}

module_init(oopslab_init);
module_exit(oopslab_exit);
MODULE_DESCRIPTION("Crashes on one CPU while another prints");
MODULE_LICENSE("GPL");
