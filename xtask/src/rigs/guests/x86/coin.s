# Takes a branch on a random bit, STEPS times.

    .globl _start
_start:
    movabs $0x9e3779b97f4a7c15, %rbx
    mov $STEPS, %ecx
1:  mov %rbx, %rax              # xorshift
    shl $13, %rax
    xor %rax, %rbx
    mov %rbx, %rax
    shr $7, %rax
    xor %rax, %rbx
    mov %rbx, %rax
    shl $17, %rax
    xor %rax, %rbx
    test $1, %bl
    jnz 2f
    inc %rdx
2:  dec %ecx
    jnz 1b

    mov $60, %eax               # exit
    xor %edi, %edi
    syscall
