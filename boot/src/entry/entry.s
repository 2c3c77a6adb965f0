# The 32-bit, 64-bit and two EFI entries. Each runs wherever it was loaded, and ends in `start`.

.set TABLE, 4096
.set DIRECTORIES, 4                 # of 2 MiB pages, covering the first 4 GiB
.set PRESENT_WRITABLE, 0x03
.set LARGE_PAGE, 0x80
.set PARAMS_SCRATCH_END, 0x1e8
.set CR0_PAGING, 1 << 31
.set CR4_PAE, 1 << 5
.set EFER, 0xc0000080
.set EFER_LONG_MODE, 1 << 8
.set STACK_SIZE, 128 * 1024         # what UEFI promises an application

.pushsection .entry, "ax"
.code32
# ESI points to boot_params, whose scratch word is the only stack there is.
entry32:
    cli
    cld
    leal PARAMS_SCRATCH_END(%esi), %esp
    call 1f
1:  popl %ebp
    subl $1b - entry32, %ebp
    leal stack_top - entry32(%ebp), %esp

    leal entry_tables - entry32(%ebp), %ebx
    movl %ebx, %edi
    movl $(2 + DIRECTORIES) * TABLE / 4, %ecx
    xorl %eax, %eax
    rep stosl
    leal TABLE + PRESENT_WRITABLE(%ebx), %eax
    movl %eax, (%ebx)
2:  addl $TABLE, %eax
    movl %eax, TABLE(%ebx, %ecx, 8)
    incl %ecx
    cmpl $DIRECTORIES, %ecx
    jne 2b
    leal 2 * TABLE(%ebx), %edi
    movl $LARGE_PAGE + PRESENT_WRITABLE, %eax
3:  movl %eax, (%edi)
    addl $8, %edi
    addl $1 << 21, %eax
    jnc 3b

    leal entry_gdt - entry32(%ebp), %eax
    pushl %eax
    pushw $entry_gdt_end - entry_gdt - 1
    lgdt (%esp)
    movl %ebx, %cr3
    movl $CR4_PAE, %eax
    movl %eax, %cr4
    movl $EFER, %ecx
    rdmsr
    orl $EFER_LONG_MODE, %eax
    wrmsr
    movl %cr0, %eax
    orl $CR0_PAGING, %eax
    movl %eax, %cr0
    leal from_32_bits - entry32(%ebp), %eax
    pushl $0x10
    pushl %eax
    lret

.code64
from_32_bits:
    movl %esi, %esi                 # the upper half is undefined after the switch
    jmp entry64

    .balign 8
entry_gdt:
    .quad 0, 0
    .quad 0x00af9b000000ffff        # 0x10: 64-bit code
    .quad 0x00cf93000000ffff        # 0x18: flat data
entry_gdt_end:

    .org 0x200
# RSI points to boot_params.
entry64:
    cli
    movq %cr0, %rax                 # compiled code needs SSE: clear EM and TS, set MP
    andq $~0x0c, %rax
    orq $0x02, %rax
    movq %rax, %cr0
    movq %cr4, %rax                 # and set OSFXSR and OSXMMEXCPT
    orq $0x600, %rax
    movq %rax, %cr4
    movq %rsi, %r12
    leaq {from_linux}(%rip), %r14
    jmp start

# The EFI handover protocol: RDI is the loader's handle, RSI the system table and RDX boot_params.
efi_handover:
    movq %rdi, %r12
    movq %rsi, %r13
    movq %rdx, %r15
    jmp 1f

# RCX is the image handle and RDX the system table.
.globl efi_entry
efi_entry:
    movq %rcx, %r12
    movq %rdx, %r13
    xorl %r15d, %r15d
1:  leaq {from_efi}(%rip), %r14

# Clears .bss, relocates, and calls R14 with R12, R13 and R15 on the image's own stack.
start:
    cld
    leaq bss_start(%rip), %rdi
    leaq bss_end(%rip), %rcx
    subq %rdi, %rcx
    shrq $3, %rcx
    xorl %eax, %eax
    rep stosq

    leaq entry32 - TABLE(%rip), %rbx        # where address 0 lies; the header is one page
    leaq relocations_start(%rip), %rsi
    leaq relocations_end(%rip), %rdi
    # ELF's packed form: an even word is an address, an odd one a bitmap of the 63 words after it.
1:  cmpq %rdi, %rsi
    jae 5f
    lodsq
    testb $1, %al
    jnz 2f
    addq %rbx, (%rbx, %rax)
    leaq 8(%rbx, %rax), %rdx
    jmp 1b
2:  movl $63, %ecx
3:  shrq %rax
    testb $1, %al
    jz 4f
    addq %rbx, (%rdx)
4:  addq $8, %rdx
    loop 3b
    jmp 1b

5:  leaq stack_top(%rip), %rsp
    movq %r12, %rdi
    movq %r13, %rsi
    movq %r15, %rdx
    xorl %ebp, %ebp
    call *%r14
    ud2
.popsection

.pushsection .bss.entry_stack, "aw", @nobits
    .balign 16
    .skip STACK_SIZE
stack_top:
.popsection

.pushsection .entry_tables, "aw", @nobits
    .balign TABLE
entry_tables:
    .skip (2 + DIRECTORIES) * TABLE
.popsection
