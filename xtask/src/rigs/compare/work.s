# Touches PAGES fresh pages, and then goes LOOPS times round a loop of two instructions.

    .globl _start
_start:
    mov $28, %eax               # madvise(MADV_NOHUGEPAGE), so that each page faults
    mov $pages, %edi
    mov $PAGES * 4096, %esi
    mov $15, %edx
    syscall
    mov $PAGES, %ecx
1:  movb $1, (%rdi)
    add $4096, %rdi
    dec %ecx
    jnz 1b

    mov $LOOPS, %ecx
2:  dec %ecx
    jnz 2b

    mov $60, %eax               # exit
    xor %edi, %edi
    syscall

    .bss
    .balign 4096
pages:
    .skip PAGES * 4096
