// A kernel that finds the counters, measures a region, evaluates a metric and runs some checks.
// It reports on the first serial port. docs/embedding.md has the commands that build it.

#include "metrics.h" // from `truecount generate --lang c`
#include "truecount.h"

#define APIC ((uint32_t *)0xfee00000)
#define APIC_SPURIOUS_VECTOR (0xf0 / 4)
#define APIC_ENABLED 0x100
#define COM1 0x3f8
#define COM1_STATUS (COM1 + 5)
#define COM1_READY 0x20
#define ITERATIONS 100000
#define MILLION 1000000

static truecount_pmu pmu;
static truecount_interrupt overflow;

static void put(char letter) {
    uint8_t status = 0;
    for (int tries = 0; tries < MILLION && !(status & COM1_READY); tries++)
        __asm__ volatile("inb %w1, %0" : "=a"(status) : "d"(COM1_STATUS));
    __asm__ volatile("outb %0, %w1" : : "a"(letter), "d"(COM1));
}

static void print(const char *text) {
    while (*text)
        put(*text++);
}

static void print_number(uint64_t number, int least_digits) {
    if (number >= 10 || least_digits > 1)
        print_number(number / 10, least_digits - 1);
    put((char)('0' + number % 10));
}

static bool is_ok(truecount_status status) {
    if (status != TRUECOUNT_OK)
        print(truecount_status_text(status));
    return status == TRUECOUNT_OK;
}

static void print_count(const char *name, truecount_count count) {
    print(name);
    print(": ");
    if (is_ok(count.status))
        print_number(count.value, 1);
    put('\n');
}

// Each iteration is two instructions, one of them a branch.
static void spin(void *context) {
    (void)context;
    uint64_t left = ITERATIONS;
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(left) : : "cc");
}

static void measure_a_region(void) {
    truecount_event events[2];
    truecount_count counts[2];
    truecount_group group;
    if (!is_ok(truecount_lookup(&pmu, "instructions", &events[0])) ||
        !is_ok(truecount_lookup(&pmu, "branches", &events[1])) ||
        !is_ok(truecount_open(&pmu, &group, events, 2)))
        return;

    truecount_start(&group);
    spin(NULL);
    truecount_stop(&group);

    truecount_read(&group, counts, 2, NULL);
    truecount_close(&group);
    print_count("instructions", counts[0]);
    print_count("branches", counts[1]);
}

static void print_metric(truecount_text name, truecount_number number) {
    for (size_t at = 0; at < name.length; at++)
        put(name.bytes[at]);
    print(number.millionths < 0 ? ": -" : ": ");
    if (is_ok(number.status)) {
        uint64_t size = (uint64_t)number.millionths;
        size = number.millionths < 0 ? -size : size;
        print_number(size / MILLION, 1);
        put('.');
        print_number(size % MILLION, 6);
    }
    put('\n');
}

static void evaluate_metrics(void) {
    const truecount_program program = {metrics_program, sizeof metrics_program};
    truecount_group group;
    truecount_count counts[METRICS_COUNTS];
    truecount_value values[METRICS_METRICS];
    uint8_t scratch[METRICS_SCRATCH_BYTES];
    if (!is_ok(truecount_open_generated(&pmu, &group, program)))
        return;

    truecount_start(&group);
    spin(NULL);
    truecount_stop(&group);

    truecount_read(&group, counts, METRICS_COUNTS, NULL);
    truecount_close(&group);
    if (!is_ok(truecount_evaluate_generated(&pmu, program, counts, METRICS_COUNTS, values,
                                            METRICS_METRICS, scratch, sizeof scratch)))
        return;
    for (size_t metric = 0; metric < METRICS_METRICS; metric++)
        print_metric(truecount_metric_name(program, metric), values[metric].scaled);
}

static void print_outcome(void *context, const truecount_outcome *outcome) {
    (void)context;
    static const char *const verdicts[] = {
        [TRUECOUNT_PASS] = "pass ",
        [TRUECOUNT_FAIL] = "fail ",
        [TRUECOUNT_SKIP] = "skip ",
        [TRUECOUNT_INCONCLUSIVE] = "inconclusive ",
    };
    print(verdicts[outcome->verdict]);
    print(outcome->check);
    put(' ');
    print(outcome->verdict == TRUECOUNT_PASS ? outcome->counter : outcome->why);
    put('\n');
}

static void verify(void) {
    static uint64_t scratch[20000];
    static const truecount_checks checks = {
        .names = "instructions,interrupt,fixed-counters",
        // Small enough for an emulator. On hardware, leave it null and give more scratch memory.
        .options = "sizes=3 repeats=1 shrink=10000 period=1000",
        .scratch = scratch,
        .scratch_bytes = sizeof scratch,
        .outcome = print_outcome,
    };
    truecount_summary summary;
    if (is_ok(truecount_verify(&pmu, &checks, &summary)))
        truecount_distrust(&pmu, summary.distrusted);
}

struct interrupt_frame {
    uint64_t ip, cs, flags, sp, ss;
};

__attribute__((interrupt)) static void on_nmi(struct interrupt_frame *frame) {
    truecount_handle_interrupt(&overflow, frame->ip);
}

static void take_nmis(void) {
    static uint64_t gates[TRUECOUNT_NMI + 1][2];
    const uint64_t handler = (uint64_t)on_nmi, code_segment = 8, interrupt_gate = 0x8e00;
    gates[TRUECOUNT_NMI][0] =
        (handler & 0xffff) | code_segment << 16 | interrupt_gate << 32 | handler >> 16 << 48;
    gates[TRUECOUNT_NMI][1] = handler >> 32;
    const struct __attribute__((packed)) {
        uint16_t limit;
        void *base;
    } table = {sizeof gates - 1, gates};
    __asm__ volatile("lidt %0" : : "m"(table) : "memory");
    ((volatile uint32_t *)APIC)[APIC_SPURIOUS_VECTOR] |= APIC_ENABLED;
}

void kernel_main(void) {
    static const truecount_host host = {.apic = APIC};
    truecount_info info;
    take_nmis();
    if (!is_ok(truecount_init(&pmu, &host)) || !is_ok(truecount_describe(&pmu, &info)) ||
        !is_ok(truecount_use_interrupt(&pmu, &overflow, TRUECOUNT_NMI)))
        return;
    print(info.identity);
    put(' ');
    print(info.catalog);
    put('\n');

    verify();
    measure_a_region();
    evaluate_metrics();
    truecount_release(&pmu);
    print("done\n");
}
