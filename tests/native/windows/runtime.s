# What code for the MSVC target needs from Microsoft's C runtime, and MinGW's lacks.
    .globl __chkstk, _fltused, "??_7type_info@@6B@"
    .text
__chkstk:
    jmp ___chkstk_ms
    .data
_fltused:
"??_7type_info@@6B@":
    .quad 0
