SECTIONS
{
    .text 0x00000000 : { KEEP(*(.vectors)) *(.text .text.*) *(.rodata .rodata.*) }
    .calibration : { *(.calibration) }
    .data 0x20000000 : { *(.data .data.* .bss .bss.* COMMON) }
    /DISCARD/ : { *(.ARM.exidx*) }
}
