// From a boot loader's 32-bit mode, or a started core's real mode, to Rust in long mode.

.set PRESENT_WRITABLE_USER, 0x7
.set LARGE, 0x80
.set CR0_PE_MP_ET_NE_PG, 0x80000033     // Also clears CD and NW: a started core's caches are off.
.set CR4_PAE_MCE_PCE_SSE, 0x760
.set EFER_LME, 0x100
.set CODE64, 0x08
.set DATA, 0x10
.set CODE32, 0x18

.pushsection .multiboot2, "a"
.balign 8
multiboot2_header:
    .long 0xe85250d6, 0, 48, (1 << 32) - 0xe85250d6 - 48 // Magic, i386, length, checksum.
    .short 5, 1                                     // A framebuffer, if there is one:
    .long 20, 0, 0, 32, 0                           // of any size, and best with 32 bits a pixel.
    .long 0, 8                                      // The end tag.
.popsection

.pushsection .note.pvh, "a", @note
.balign 4
    .long 4, 8, 18                                  // XEN_ELFNOTE_PHYS32_ENTRY.
    .asciz "Xen"
    .quad pvh_entry
.popsection

.pushsection .text.boot, "ax"
.code32
.global multiboot2_entry
pvh_entry:
    xor %eax, %eax
multiboot2_entry:
    cli
    mov %eax, %edi
    mov %ebx, %esi
    mov ${stack} + {stack_size}, %esp
    mov ${first_core}, %ebp
    lgdt boot_gdt_pointer
    jmp enter_long_mode

other_core_entry:
    mov $DATA, %eax
    mov %eax, %ds
    mov {next_stack}, %esp
    mov ${other_core}, %ebp

enter_long_mode:
    mov $CR4_PAE_MCE_PCE_SSE, %eax
    mov %eax, %cr4
    mov $level_4, %eax
    mov %eax, %cr3
    mov ${efer}, %ecx
    rdmsr
    or $EFER_LME, %eax
    wrmsr
    mov $CR0_PE_MP_ET_NE_PG, %eax
    mov %eax, %cr0
    ljmp $CODE64, $long_mode

.code64
long_mode:
    mov $DATA, %eax
    mov %eax, %ds
    mov %eax, %es
    mov %eax, %ss
    mov %esp, %esp                      // The upper halves are undefined after the switch.
    mov %ebp, %ebp
    cld
    call *%rbp

// Copied to a page below 1 MiB, so it finds its own data through CS.
.code16
.global trampoline_start, trampoline_end
trampoline_start:
    cli
    lgdtl %cs:boot_gdt_pointer - trampoline_start
    mov %cr0, %eax
    or $1, %eax
    mov %eax, %cr0
    ljmpl $CODE32, $other_core_entry
boot_gdt_pointer:
    .word boot_gdt_end - boot_gdt - 1
    .long boot_gdt
trampoline_end:
.code64
.popsection

.pushsection .data.boot, "aw"
// The first 4 GiB, mapped to themselves. Firmware's MTRRs keep devices uncached.
.balign 4096
level_4:
    .quad level_3 + PRESENT_WRITABLE_USER
    .fill 511, 8, 0
level_3:
    .irp gibibyte, 0, 1, 2, 3
    .quad level_2 + \gibibyte * 4096 + PRESENT_WRITABLE_USER
    .endr
    .fill 508, 8, 0
level_2:
    .set frame, 0
    .rept 4 * 512
    .quad frame + LARGE + PRESENT_WRITABLE_USER
    .set frame, frame + 0x200000
    .endr

boot_gdt:
    .quad 0, 0x00af9b000000ffff, 0x00cf93000000ffff, 0x00cf9b000000ffff
boot_gdt_end:
.popsection
