.pushsection .text.exceptions, "ax"

# One stub for each vector, all leaving the same `Frame`.
    .balign {stub_size}
.globl exception_stubs
exception_stubs:
.set vector, 0
.rept {vector_count}
    .balign {stub_size}
    .if vector == {nmi}
        jmp non_maskable
    .else
        .if ({with_error_code} >> vector) & 1 == 0
            pushq $0
        .endif
        pushq $vector
        jmp fatal
    .endif
    .set vector, vector + 1
.endr

fatal:
    cld
    movq %rsp, %rdi
    andq $-16, %rsp
    call {report}

# The only handler that returns. It touches no register but the flags, which IRET restores.
non_maskable:
    cmpb $0, {stopping}(%rip)
    jne 1f
    lock incq {nmi_count}(%rip)
    iretq
1:  cld
    andq $-16, %rsp
    call {stop}
.popsection
