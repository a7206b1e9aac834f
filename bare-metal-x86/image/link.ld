/* Virtual and physical addresses are the same throughout. */
ENTRY(multiboot2_entry)

PHDRS {
    image PT_LOAD FLAGS(7);
    note PT_NOTE;
}

SECTIONS {
    . = 2M;
    .multiboot2 : { KEEP(*(.multiboot2)) } :image
    .note.pvh : { KEEP(*(.note.pvh)) } :image :note
    .text : { *(.text .text.*) } :image
    .rodata : ALIGN(4K) { *(.rodata .rodata.* .data.rel.ro .data.rel.ro.* .got) }
    /* Writes to a page that holds code would flush the pipeline. */
    .data : ALIGN(4K) { *(.data .data.*) }
    .bss : ALIGN(4K) { *(.bss .bss.*) }
    image_end = .;

    /DISCARD/ : { *(.eh_frame .eh_frame_hdr) }
}

ASSERT(image_end <= 8M, "OVMF keeps its own data at 8 MiB")
