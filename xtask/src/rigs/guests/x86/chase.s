# Follows a chain of pointers through LINES cache lines, a power of two, in an order that no
# prefetcher can guess. It takes STEPS steps, and does a little work on each node.

    .globl _start
_start:
    xor %ecx, %ecx
1:  imul $1664525, %ecx, %eax   # a linear congruential generator of full period
    add $1013904223, %eax
    and $LINES - 1, %eax
    shl $6, %eax
    add $nodes, %rax
    mov %ecx, %edx
    shl $6, %edx
    mov %rax, nodes(%rdx)
    inc %ecx
    cmp $LINES, %ecx
    jne 1b

    mov $nodes, %eax
    movabs $STEPS, %rcx
2:  mov (%rax), %rax
    .rept 3
    add %rax, %rbx
    rol $5, %rbx
    xor %rcx, %rbx
    .endr
    dec %rcx
    jnz 2b

    mov $60, %eax               # exit
    xor %edi, %edi
    syscall

    .bss
    .balign 4096
nodes:
    .skip 64 * LINES
