// Passes each kind of argument, result and callback between C and the library, and prints what
// comes back. It builds as a kernel, a UEFI application and a Linux module, with no standard header.

#ifdef __KERNEL__
#include <linux/module.h>
#include <linux/sched/task_stack.h>
#else
typedef _Bool bool;
typedef __SIZE_TYPE__ size_t;
typedef __UINT8_TYPE__ uint8_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ uint64_t;
#endif

#include "truecount.h"

#include "metrics.h" // per_branch = instructions / branches

#define ITERATIONS 100000
#define SLOTS METRICS_SLOTS

static truecount_pmu pmu;
static char text[4096];
static size_t length;

static void print(const char *more) {
    while (*more && length < sizeof text - 1)
        text[length++] = *more++;
}

static void print_number(uint64_t number) {
    if (number >= 10)
        print_number(number / 10);
    text[length] = (char)('0' + number % 10);
    length += length < sizeof text - 2;
}

static void print_line(truecount_text name, truecount_status status, uint64_t number) {
    for (size_t at = 0; at < name.length; at++)
        print((char[]){name.bytes[at], 0});
    print(": ");
    if (status == TRUECOUNT_OK)
        print_number(number);
    else
        print(truecount_status_text(status));
    print("\n");
}

static void TRUECOUNT_CALL host_cpuid(void *context, uint32_t leaf, uint32_t subleaf, uint32_t *out) {
    (void)context;
    __asm__("cpuid" : "=a"(out[0]), "=b"(out[1]), "=c"(out[2]), "=d"(out[3]) : "a"(leaf), "c"(subleaf));
}

static bool TRUECOUNT_CALL host_read_msr(void *context, uint32_t address, uint64_t *value) {
    uint32_t low, high;
    __asm__ volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(address));
    *value = (uint64_t)high << 32 | low;
    return context == &pmu;
}

static bool TRUECOUNT_CALL host_write_msr(void *context, uint32_t address, uint64_t value) {
    __asm__ volatile("wrmsr" : : "c"(address), "a"((uint32_t)value), "d"((uint32_t)(value >> 32)));
    return context == &pmu;
}

static bool TRUECOUNT_CALL host_read_pmc(void *context, uint32_t index, uint64_t *value) {
    uint32_t low, high;
    __asm__ volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(index));
    *value = (uint64_t)high << 32 | low;
    return context == &pmu;
}

static void TRUECOUNT_CALL spin(void *iterations) {
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(iterations) : : "cc");
}

static void measure_and_evaluate(void) {
    const truecount_program program = {metrics_program, sizeof metrics_program};
    static truecount_event events[SLOTS];
    static truecount_count once[SLOTS], twice[SLOTS];
    static truecount_value value;
    static uint8_t scratch[METRICS_SCRATCH_BYTES];
    uint32_t disturbances;

    truecount_program_events(&pmu, program, events, SLOTS);
    truecount_measure(&pmu, events, once, SLOTS, spin, (void *)ITERATIONS, &disturbances);
    truecount_measure(&pmu, events, twice, SLOTS, spin, (void *)(2 * ITERATIONS), &disturbances);
    for (size_t slot = 0; slot < SLOTS; slot++) {
        twice[slot].value -= once[slot].value;
        print_line(truecount_slot_name(program, slot), twice[slot].status, twice[slot].value);
    }
    truecount_evaluate(program, twice, SLOTS, &value, 1, scratch, sizeof scratch);
    print_line(truecount_metric_name(program, 0), value.value.status, (uint64_t)value.value.millionths);
}

static void open_and_evaluate(void) {
    const truecount_program program = {metrics_program, sizeof metrics_program};
    static truecount_group group;
    static truecount_count counts[METRICS_COUNTS];
    static truecount_value value;
    static uint8_t scratch[METRICS_SCRATCH_BYTES];

    truecount_open_generated(&pmu, &group, program);
    truecount_start(&group);
    spin((void *)(10 * ITERATIONS));
    truecount_stop(&group);
    truecount_read(&group, counts, METRICS_COUNTS, 0);
    truecount_close(&group);
    truecount_evaluate_generated(&pmu, program, counts, METRICS_COUNTS, &value, 1, scratch, sizeof scratch);
    print_line((truecount_text){"thousandths", 11}, value.value.status,
               (uint64_t)(value.value.millionths + 500) / 1000);
}

#ifndef __KERNEL__
static void TRUECOUNT_CALL print_outcome(void *context, const truecount_outcome *outcome) {
    print(context);
    print(outcome->check);
    print(outcome->verdict == TRUECOUNT_PASS ? " passes\n" : " does not pass\n");
}

static void TRUECOUNT_CALL print_figure(void *context, const char *name, truecount_number number) {
    print(context);
    print(name);
    print_line((truecount_text){"", 0}, number.status, (uint64_t)number.millionths);
}

static void verify(void) {
    static uint64_t scratch[20000];
    static const truecount_checks checks = {
        .names = "instructions",
        .options = "sizes=3 repeats=1 shrink=10000",
        .scratch = scratch,
        .scratch_bytes = sizeof scratch,
        .context = "check ",
        .outcome = print_outcome,
        .figure = print_figure,
    };
    truecount_summary summary;
    truecount_verify(&pmu, &checks, &summary);
}
#endif

static void call_all(void) {
    static const truecount_host host = {
        .context = &pmu,
        .cpuid = host_cpuid,
        .read_msr = host_read_msr,
        .write_msr = host_write_msr,
        .read_pmc = host_read_pmc,
    };
    truecount_init(&pmu, &host);
    measure_and_evaluate();
    open_and_evaluate();
#ifndef __KERNEL__
    verify();
#endif
    truecount_release(&pmu);
}

#ifdef __KERNEL__
static int __init every_call_init(void) {
    unsigned long *const bottom = end_of_stack(current) + 1, *deepest = bottom, flags;
    unsigned long *const top = (unsigned long *)current_stack_pointer;

    local_irq_save(flags);
    for (volatile unsigned long *word = bottom; word < top - 32; word++)
        *word = STACK_END_MAGIC;
    call_all();
    while (READ_ONCE(*deepest) == STACK_END_MAGIC)
        deepest++;
    local_irq_restore(flags);
    pr_info("\n%sstack_bytes: %ld\n", text, (top - deepest) * (long)sizeof *top);
    return 0;
}

module_init(every_call_init);
MODULE_DESCRIPTION("Calls truecount in every way");
MODULE_LICENSE("Dual MIT/GPL");
#else
// The entry of both the kernel and the application. It writes to the first serial port.
TRUECOUNT_CALL size_t kernel_main(void) {
    size_t flags;
    __asm__ volatile("pushf; pop %0; cli" : "=r"(flags) : : "memory");
    call_all();
    for (size_t at = 0; at < length; at++)
        __asm__ volatile("outb %0, %w1" : : "a"(text[at]), "d"(0x3f8));
    __asm__ volatile("push %0; popf" : : "r"(flags) : "memory", "cc");
    return 0;
}
#endif
