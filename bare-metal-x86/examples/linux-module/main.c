// SPDX-License-Identifier: MIT OR Apache-2.0
// A Linux module that counts a loop as it loads, and writes the counts to the kernel's log.
// docs/c-toolchains.md has the commands that build it.

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/percpu.h>
#include <asm/msr.h>
#include <asm/nmi.h>
#include <asm/perf_event.h>

#include "truecount.h"

#define ITERATIONS 100000
#define EVENTS 2

static const char *const names[EVENTS] = { "instructions", "branches" };

// These are too large for a kernel stack.
static truecount_pmu pmu;
static truecount_group group;

static DEFINE_PER_CPU(unsigned int, nmis);

// A hypervisor may enumerate counters whose registers raise #GP.
static bool host_read_msr(void *context, u32 address, u64 *value)
{
	u32 low, high;

	if (rdmsr_safe(address, &low, &high))
		return false;
	*value = (u64)high << 32 | low;
	return true;
}

static bool host_write_msr(void *context, u32 address, u64 value)
{
	return !wrmsr_safe(address, lower_32_bits(value), upper_32_bits(value));
}

static int note_nmi(unsigned int type, struct pt_regs *regs)
{
	this_cpu_inc(nmis);
	return NMI_DONE;
}

// perf leaves its last event in a counter that it has disabled, and the library would take that
// counter for one in use. These addresses reach the first four counters of any core.
static void free_idle_counters(void)
{
	truecount_info info;
	u64 selector;

	if (truecount_describe(&pmu, &info) != TRUECOUNT_OK)
		return;
	for (int i = 0; i < 4; i++) {
		u32 address = (info.version ? MSR_ARCH_PERFMON_EVENTSEL0 : MSR_K7_EVNTSEL0) + i;

		if (info.held & BIT(i) && host_read_msr(NULL, address, &selector) &&
		    !(selector & ARCH_PERFMON_EVENTSEL_ENABLE))
			host_write_msr(NULL, address, 0);
	}
}

// Each iteration is two instructions, one of them a branch. Every call runs this one copy of the
// code, so the difference of two calls leaves out what starting and stopping cost.
static noinline truecount_status count_loop(const truecount_event *events, u64 iterations,
					    truecount_count *counts)
{
	truecount_status status = truecount_open(&pmu, &group, events, EVENTS);

	if (status != TRUECOUNT_OK)
		return status;
	truecount_start(&group);
	asm volatile("1: dec %0; jnz 1b" : "+r"(iterations) : : "cc");
	truecount_stop(&group);
	status = truecount_read(&group, counts, EVENTS, NULL);
	truecount_close(&group);
	return status;
}

static truecount_status count_two_sizes(truecount_count *once, truecount_count *twice)
{
	static const truecount_host host = { .read_msr = host_read_msr, .write_msr = host_write_msr };
	truecount_status status = truecount_init(&pmu, &host);
	truecount_event events[EVENTS];

	free_idle_counters();
	for (int i = 0; i < EVENTS && status == TRUECOUNT_OK; i++)
		status = truecount_lookup_generic(&pmu, names[i], &events[i]);
	if (status == TRUECOUNT_OK)
		status = count_loop(events, ITERATIONS, once);
	if (status == TRUECOUNT_OK)
		status = count_loop(events, 2 * ITERATIONS, twice);
	truecount_release(&pmu);
	return status;
}

static int __init count_loop_init(void)
{
	truecount_count once[EVENTS], twice[EVENTS];
	truecount_status status;
	unsigned long flags;
	bool had_nmi;
	int error;

	error = register_nmi_handler(NMI_LOCAL, note_nmi, 0, KBUILD_MODNAME);
	if (error)
		return error;

	// The library leaves alone the counters that perf and the NMI watchdog hold, and with
	// interrupts off perf can take no others. Their NMIs still come, and would be counted.
	preempt_disable();
	local_irq_save(flags);
	this_cpu_write(nmis, 0);
	status = count_two_sizes(once, twice);
	had_nmi = this_cpu_read(nmis);
	local_irq_restore(flags);
	preempt_enable();
	unregister_nmi_handler(NMI_LOCAL, KBUILD_MODNAME);

	for (int i = 0; i < EVENTS; i++) {
		truecount_status why = status ?: once[i].status ?: twice[i].status;

		if (why != TRUECOUNT_OK)
			pr_info("%s: %s\n", names[i], truecount_status_text(why));
		else if (had_nmi)
			pr_info("%s: disturbed by an NMI\n", names[i]);
		else
			pr_info("%s: %lld\n", names[i], twice[i].value - once[i].value);
	}
	return 0;
}

static void __exit count_loop_exit(void)
{
}

module_init(count_loop_init);
module_exit(count_loop_exit);
MODULE_DESCRIPTION("Counts a loop with truecount");
MODULE_LICENSE("Dual MIT/GPL");
