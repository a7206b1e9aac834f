// A UEFI application that counts a loop, prints the counts on the console, and returns.
// docs/c-toolchains.md has the commands that build it.

#include "efi.h"
#include "truecount.h"

#define ITERATIONS 100000
#define EVENTS 2

static const char *const names[EVENTS] = {"instructions", "branches"};
static EFI_SYSTEM_TABLE *firmware;
static truecount_pmu pmu;
static truecount_group group;
static unsigned int disturbances;

static void put(char letter) {
    CHAR16 text[] = {(CHAR16)letter, 0};
    firmware->ConOut->OutputString(firmware->ConOut, text);
}

static void print(const char *text) {
    while (*text)
        put(*text++);
}

static void print_number(UINT64 number) {
    if (number >= 10)
        print_number(number / 10);
    put((char)('0' + number % 10));
}

// Each iteration is two instructions, one of them a branch. Every call runs this one copy of the
// code, so the difference of two calls leaves out what starting and stopping cost.
__attribute__((noinline)) static truecount_status
count_loop(const truecount_event *events, UINT64 iterations, truecount_count *counts) {
    truecount_status status = truecount_open(&pmu, &group, events, EVENTS);
    if (status != TRUECOUNT_OK)
        return status;
    truecount_start(&group);
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(iterations) : : "cc");
    truecount_stop(&group);
    unsigned int found = 0;
    status = truecount_read(&group, counts, EVENTS, &found);
    disturbances |= found;
    truecount_close(&group);
    return status;
}

static truecount_status count_two_sizes(truecount_count *once, truecount_count *twice) {
    truecount_event events[EVENTS];
    truecount_status status = truecount_init(&pmu, 0);
    for (int i = 0; i < EVENTS && status == TRUECOUNT_OK; i++)
        status = truecount_lookup(&pmu, names[i], &events[i]);
    if (status == TRUECOUNT_OK)
        status = count_loop(events, ITERATIONS, once);
    if (status == TRUECOUNT_OK)
        status = count_loop(events, 2 * ITERATIONS, twice);
    truecount_release(&pmu);
    return status;
}

EFI_STATUS EFIAPI efi_main(EFI_HANDLE image, EFI_SYSTEM_TABLE *system) {
    (void)image;
    firmware = system;

    // At this level the firmware's timer does not interrupt, so its handler is not counted.
    truecount_count once[EVENTS], twice[EVENTS];
    const EFI_TPL level = system->BootServices->RaiseTPL(TPL_HIGH_LEVEL);
    const truecount_status status = count_two_sizes(once, twice);
    system->BootServices->RestoreTPL(level);

    EFI_STATUS result = EFI_SUCCESS;
    for (int i = 0; i < EVENTS; i++) {
        truecount_status why = status;
        if (why == TRUECOUNT_OK)
            why = once[i].status != TRUECOUNT_OK ? once[i].status : twice[i].status;
        print(names[i]);
        print(": ");
        if (why != TRUECOUNT_OK) {
            print(truecount_status_text(why));
            result = EFI_UNSUPPORTED;
        } else if (disturbances & TRUECOUNT_DISTURBED_BY_SMI) {
            print("disturbed by an SMI");
        } else {
            print_number(twice[i].value - once[i].value);
        }
        print("\r\n");
    }
    return result;
}
