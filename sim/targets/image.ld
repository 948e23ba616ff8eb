/* The harness has sections of its own, so that it counts towards neither size nor time. */
ENTRY(harness__init)
SECTIONS
{
    . = 0x00010000;
    .text : { *(.text .text.*) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.* .sdata2 .sdata2.* .got .got2) }
    .harness : { KEEP(*(.harness)) }
    . = 0x20000000;
    .data : { *(.data .data.* .sdata .sdata.*) }
    .bss : { *(.bss .bss.* .sbss .sbss.* COMMON) }
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .eh_frame* .comment) }
}
