/* One flat file in which offset equals address. The PE sections are .text, .rodata, .sbat,
   .reloc and .data (with .relro and .bss); each starts on a page, so that each has its own
   permissions. */

ENTRY(efi_entry)

PHDRS {
    image PT_LOAD;
    dynamic PT_DYNAMIC;
}

SECTIONS {
    . = 0;
    .header : { KEEP(*(.header)) } :image

    .text ALIGN(4096) : {
        text_start = .;
        KEEP(*(.entry))
        *(.text .text.* .plt .plt.*)
    }

    .rodata ALIGN(4096) : {
        rodata_start = .;
        *(.rodata .rodata.*)
    }
    .dynsym : { *(.dynsym) }
    .dynstr : { *(.dynstr) }
    .hash : { *(.hash) }
    .gnu.hash : { *(.gnu.hash) }
    .rela.dyn : { *(.rela.*) }
    .relr.dyn : ALIGN(8) {
        relocations_start = .;
        *(.relr.dyn)
    }
    relocations_end = ADDR(.relr.dyn) + SIZEOF(.relr.dyn);
    ASSERT(SIZEOF(.rela.dyn) == 0, "the entry code applies only packed relative relocations")

    .sbat ALIGN(4096) : {
        sbat_start = .;
        KEEP(*(.sbat))
    }

    .pe_reloc ALIGN(4096) : {
        pe_reloc_start = .;
        KEEP(*(.pe_reloc))
    }

    .relro ALIGN(4096) : {
        relro_start = .;
        *(.data.rel.ro .data.rel.ro.*)
    }
    .got : { *(.got .got.plt) }
    .dynamic : { *(.dynamic) } :image :dynamic

    .data ALIGN(4096) : {
        data_start = .;
        *(.data .data.*)
        BYTE(0)
        . = ALIGN(4096);
    } :image

    .bss ALIGN(4096) (NOLOAD) : {
        bss_start = .;
        *(.bss .bss.* COMMON)
        . = ALIGN(4096);
        bss_end = .;
        /* In use while the rest is cleared. */
        *(.entry_tables)
        image_end = .;
    }

    /* Sizes, as offsets from the header: position-independent code cannot hold plain symbols. */
    rodata_size = ADDR(.header) + (sbat_start - rodata_start);
    data_file_size = ADDR(.header) + (bss_start - relro_start);
    data_memory_size = ADDR(.header) + (image_end - relro_start);
    payload_paragraphs = ADDR(.header) + (bss_start - text_start) / 16;

    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .gcc_except_table* .note.* .comment .interp) }
}
