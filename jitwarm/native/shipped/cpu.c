/* The levels are those of the x86-64 psABI. Other architectures have only their baseline, level 1. */

#include "core.h"

#ifdef __x86_64__
#include <cpuid.h>

#define HAS_ALL(bits, wanted) (((bits) & (wanted)) == (wanted))

int highest_cpu_level(void) {
    unsigned unused, basic = 0, extended = 0, newer = 0, saved_registers;
    __get_cpuid(1, &unused, &unused, &basic, &unused);
    __get_cpuid(0x80000001, &unused, &unused, &extended, &unused);
    __get_cpuid_count(7, 0, &unused, &newer, &unused, &unused);

    if (!HAS_ALL(basic, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B) ||
        !HAS_ALL(extended, bit_LAHF_LM))
        return 1;
    if (!HAS_ALL(basic, bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_XSAVE | bit_OSXSAVE) ||
        !HAS_ALL(newer, bit_AVX2 | bit_BMI | bit_BMI2) || !HAS_ALL(extended, bit_LZCNT))
        return 2;

    /* Wide registers are usable only if the operating system saves them. */
    const unsigned avx_registers = 0x06, avx512_registers = 0xe6;
    __asm__ volatile("xgetbv" : "=a"(saved_registers), "=d"(unused) : "c"(0));
    if (!HAS_ALL(saved_registers, avx_registers))
        return 2;
    if (!HAS_ALL(newer, bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL) ||
        !HAS_ALL(saved_registers, avx512_registers))
        return 3;
    return 4;
}

#else

int highest_cpu_level(void) { return 1; }

#endif
