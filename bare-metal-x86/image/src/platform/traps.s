// Entry stubs. Each exception's stub pushes an error code, unless the processor did, and its vector.

.text
.balign {stub_size}
.global exception_stubs, ignore_interrupt
exception_stubs:
.set vector, 0
.rept 32
    .balign {stub_size}
    .if (({with_error_code} >> vector) & 1) == 0
    push $0
    .endif
    push $vector
    jmp call_handler
    .set vector, vector + 1
.endr

// Saves what a call may change. The 16 words on the stack keep it aligned.
call_handler:
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    push %\register
    .endr
    lea 9 * 8(%rsp), %rdi
    cld
    call {handler}
    .irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
    pop %\register
    .endr
    add $16, %rsp
    iretq

// An NMI between STI and HLT lets an interrupt in before the HLT, which must then not run.
ignore_interrupt:
    push %rax
    mov 8(%rsp), %rax
    cmpb $0xf4, (%rax)
    jne 2f
    incq 8(%rsp)
2:  pop %rax
    iretq

// Returns to the instruction after the INT, on the same stack, but in ring 0.
.global regain_ring_0
regain_ring_0:
    movq ${kernel_code}, 8(%rsp)
    movq ${kernel_data}, 32(%rsp)
    iretq
