// SPDX-License-Identifier: Apache-2.0
/* What oopswatch reads of a vmlinux, in a few kB: the real one's debug package is 280 MB. */

const char linux_banner[] = "Linux version 6.1.0 (build@lab) (gcc) #7 SMP Mon Jan 1 2024\n";
volatile int ticks;

__attribute__((noipa)) void tick(void)
{
	ticks++;
}

static inline __attribute__((always_inline)) void setup(void)
{
	tick(); /* the call */
}

void start_kernel(void)
{
	setup(); /* its caller */
	ticks = 0;
}
