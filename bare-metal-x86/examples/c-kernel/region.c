// The smallest use from C: it counts two events in a region, and prints them on the first serial port.

#include "truecount.h"

#define COM1 0x3f8

static void put(char letter) {
    __asm__ volatile("outb %0, %w1" : : "a"(letter), "d"(COM1));
}

static void print(const char *text) {
    while (*text)
        put(*text++);
}

static void print_number(uint64_t number) {
    if (number >= 10)
        print_number(number / 10);
    put((char)('0' + number % 10));
}

static void print_count(const char *name, truecount_count count) {
    print(name);
    if (count.status == TRUECOUNT_OK)
        print_number(count.value);
    else
        print(truecount_status_text(count.status));
    put('\n');
}

// Each iteration is two instructions.
static void flush_queue(void) {
    uint64_t left = 100000;
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(left) : : "cc");
}

void kernel_main(void) {
    static truecount_pmu pmu;
    truecount_group group;
    truecount_event events[2];
    truecount_count counts[2];

    truecount_init(&pmu, NULL);
    truecount_lookup(&pmu, "instructions", &events[0]);
    truecount_lookup(&pmu, "cycles", &events[1]);
    truecount_open(&pmu, &group, events, 2);

    truecount_start(&group);
    flush_queue();
    truecount_stop(&group);

    truecount_read(&group, counts, 2, NULL);  // counts[i].value, if counts[i].status is TRUECOUNT_OK
    truecount_close(&group);
    truecount_release(&pmu);

    print_count("instructions: ", counts[0]);
    print_count("cycles: ", counts[1]);
}
