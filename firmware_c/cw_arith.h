/* Integer arithmetic that every kernel shares.
 *
 * "Qn" is a fixed-point format with n bits after the point: the integer 2^n stands for 1.
 *
 * The one rounding rule: a division by a power of two rounds to the nearest integer, and a half
 * goes towards plus infinity. No kernel checks for overflow, because the generator has proved
 * that none can occur with this program's tables.
 */
#ifndef CW_ARITH_H
#define CW_ARITH_H

#include <stdint.h>

#define CW_NULL ((void *)0)

/* C99 leaves these to the implementation; a compiler that differs stops here. */
typedef char cw_needs_arithmetic_shift[((-2 >> 1) == -1) ? 1 : -1];
typedef char cw_needs_wrapping_casts[((int32_t)0xFFFFFFFFu == -1) ? 1 : -1];
typedef char cw_needs_32_bit_int[(sizeof(int) >= 4u) ? 1 : -1];

/* Kernels get their sizes as constants, and are fast only when inlined and unrolled with them. */
#if defined(__GNUC__) && defined(__OPTIMIZE__)
#define CW_INLINE static inline __attribute__((always_inline))
#else
#define CW_INLINE static inline
#endif

#if defined(__GNUC__)
#define CW_STAGE CW_CODE_SECTION static __attribute__((noinline))
#define CW_SHARED CW_CODE_SECTION static __attribute__((noinline, unused)) /* one copy for all stages */
#define CW_ALIGNED __attribute__((aligned(4)))
#else
#define CW_STAGE CW_CODE_SECTION static
#define CW_SHARED CW_CODE_SECTION static
#define CW_ALIGNED
#endif

#if defined(__clang__)
#define CW_UNROLL _Pragma("unroll 16")
#define CW_UNROLL_FEW _Pragma("unroll 10")
#define CW_UNROLL_FOUR _Pragma("unroll 4")
#define CW_UNROLL_THREE _Pragma("unroll 3")
#define CW_UNROLL_ALL _Pragma("unroll")
#define CW_ROLLED _Pragma("nounroll")
#elif defined(__GNUC__) && (__GNUC__ >= 8)
#define CW_UNROLL _Pragma("GCC unroll 16")
#define CW_UNROLL_FEW _Pragma("GCC unroll 10")
#define CW_UNROLL_FOUR _Pragma("GCC unroll 4")
#define CW_UNROLL_THREE _Pragma("GCC unroll 3")
#define CW_UNROLL_ALL _Pragma("GCC unroll 128")
#define CW_ROLLED
#else
#define CW_UNROLL
#define CW_UNROLL_FEW
#define CW_UNROLL_FOUR
#define CW_UNROLL_THREE
#define CW_UNROLL_ALL
#define CW_ROLLED
#endif

/* Hides where a value came from. A loop then keeps its pointer in one register, and sums stay in order. */
#if defined(__GNUC__) && !defined(CW_PLAIN) && (defined(__arm__) || defined(__riscv))
#define CW_OPAQUE(value) __asm__ volatile("" : "+r"(value))
#else
#define CW_OPAQUE(value)
#endif

/* Define CW_PLAIN to build the plain kernels on a CPU that has tuned ones. */
#if defined(__GNUC__) && defined(__ARM_FEATURE_SIMD32) && (__ARM_ARCH >= 7) && !defined(CW_PLAIN)
#define CW_DSP 1
/* Has two values in registers at this point, so that one instruction can load or store both. */
#define CW_TOGETHER(a, b) __asm__ volatile("" : "+r"(a), "+r"(b))
/* Has the compiler keep a value that it would work out again at each use, in a register or else on the stack. */
#define CW_OWN_REGISTER(value) __asm__("" : "+r"(value))
/* Keeps later loads from being made early, when there may be no register to hold them. */
#define CW_RELOAD() __asm__ volatile("" : : : "memory")
#include "cw_dsp.h"
#else
#define CW_DSP 0
#define CW_TOGETHER(a, b)
#define CW_OWN_REGISTER(value)
#define CW_RELOAD()
#endif

/* For a short pass over all features or blocks. Elsewhere it would take much flash, and save a small share. */
#if CW_DSP && defined(__clang__)
#define CW_UNROLL_MANY _Pragma("unroll 24")
#elif CW_DSP && (__GNUC__ >= 8)
#define CW_UNROLL_MANY _Pragma("GCC unroll 24")
#else
#define CW_UNROLL_MANY CW_UNROLL_THREE
#endif

/* Cortex-M0 and M0+ have eight handy registers, no long multiplication, and a slow signed 16-bit load. */
#if defined(__GNUC__) && defined(__ARM_ARCH_6M__) && !defined(CW_PLAIN)
#define CW_THUMB1 1
/* Keeps later loads behind this value, so that they do not pile up on the stack. */
#define CW_SETTLED(value) __asm__ volatile("" : "+l"(value) : : "memory")
#else
#define CW_THUMB1 0
#define CW_SETTLED(value)
#endif

/* value / 2^shift, rounded. shift is 0 to 62. */
CW_INLINE int64_t cw_shift64(int64_t value, uint32_t shift)
{
    const uint64_t half = ((uint64_t)1u << shift) >> 1u;
    return (value + (int64_t)half) >> shift;
}

/* value / 2^shift, rounded. shift is 0 to 30. */
CW_INLINE int32_t cw_shift32(int32_t value, uint32_t shift)
{
    const uint32_t half = ((uint32_t)1u << shift) >> 1u;
    return (value + (int32_t)half) >> shift;
}

/* cw_shift32 for a constant shift, in one instruction where the CPU has it. */
CW_INLINE int32_t cw_scale_down(int32_t value, uint32_t shift)
{
    int32_t result;

    if (shift == 1u) {
        result = value - (value >> 1);
#if CW_DSP
    } else if (shift > 1u) {
        result = cw_smmulr(value, (int32_t)(0x80000000u >> (shift - 1u)));
#endif
    } else {
        result = cw_shift32(value, shift);
    }
    return result;
}

CW_INLINE int32_t cw_absolute(int32_t value)
{
    return (value < 0) ? -value : value;
}

/* sum + the value's magnitude. */
CW_INLINE int32_t cw_add_absolute(int32_t sum, int32_t value)
{
#if CW_DSP
    /* Two instructions, where a conditional negation and an addition take three or four. */
    int32_t sign = (value >> 31) | 1;
    CW_OWN_REGISTER(sign);
    return sum + (value * sign);
#else
    return sum + cw_absolute(value);
#endif
}

/* sum + value, in one instruction where the CPU can multiply and add in 64 bits. */
CW_INLINE int64_t cw_add_wide(int64_t sum, int32_t value)
{
#if CW_DSP
    int64_t result = cw_smlal(value, 1, sum);
#else
    int64_t result = sum + value;
    CW_OPAQUE(result); /* keeps the additions in order */
#endif
    return result;
}

CW_INLINE int32_t cw_larger(int32_t a, int32_t b)
{
    return (b > a) ? b : a;
}

CW_INLINE int32_t cw_smaller(int32_t a, int32_t b)
{
    return (b < a) ? b : a;
}

CW_INLINE int32_t cw_clamp32(int32_t value, int32_t low, int32_t high)
{
    const int32_t raised = (value < low) ? low : value;
    return (raised > high) ? high : raised;
}

CW_INLINE int32_t cw_clamp64(int64_t value, int32_t low, int32_t high)
{
    const int64_t raised = (value < low) ? low : value;
    return (raised > high) ? high : (int32_t)raised;
}

/* The number of bits up to the highest one that is set. */
CW_INLINE uint32_t cw_bit_length(uint32_t value)
{
#if defined(__GNUC__) && defined(__ARM_FEATURE_CLZ) && (CW_DSP != 0)
    return (value == 0u) ? 0u : (32u - (uint32_t)__builtin_clz(value));
#else
    uint32_t length = 0u;
    uint32_t rest = value;

    CW_UNROLL
    for (uint32_t step = 16u; step > 0u; step /= 2u) {
        if ((rest >> step) != 0u) {
            rest >>= step;
            length += step;
        }
    }
    return length + (rest & 1u);
#endif
}

/* sum + value * factor / 2^32, rounded, for a factor that is 2^16 times -32767 to 32767. */
CW_INLINE int32_t cw_mac_q32(int32_t sum, int32_t value, int32_t factor)
{
#if CW_DSP
    return cw_smmlar(value, factor, sum);
#else
    /* In halves, so that no 64-bit multiplier is needed. */
    const uint32_t low = (uint32_t)value & 0xFFFFu;
    const int32_t q16 = (int16_t)(uint16_t)((uint32_t)factor >> 16u);
    return sum + (((value >> 16) * q16) + cw_shift32((int32_t)low * q16, 16u));
#endif
}

/* sum + value * -factor / 2^32, rounded. */
CW_INLINE int32_t cw_msub_q32(int32_t sum, int32_t value, int32_t factor)
{
#if CW_DSP
    return cw_smmlsr(value, factor, sum);
#else
    return cw_mac_q32(sum, value, -factor);
#endif
}

CW_INLINE int32_t cw_mul_q32(int32_t value, int32_t factor)
{
#if CW_DSP
    return cw_smmulr(value, factor);
#else
    return cw_mac_q32(0, value, factor);
#endif
}

/* sum + value * factor / 2^16, rounded. */
CW_INLINE int32_t cw_mac_q16(int32_t sum, int32_t value, int32_t factor)
{
    return cw_mac_q32(sum, value, factor * 65536);
}

/* a * a + b * b. Neither is INT32_MIN. */
CW_INLINE uint64_t cw_squares(int32_t a, int32_t b)
{
#if CW_THUMB1
    const uint32_t x = (uint32_t)((a < 0) ? -a : a);
    const uint32_t y = (uint32_t)((b < 0) ? -b : b);
    const uint32_t high = ((x >> 16u) * (x >> 16u)) + ((y >> 16u) * (y >> 16u));
    const uint32_t middle = ((x >> 16u) * (x & 0xFFFFu)) + ((y >> 16u) * (y & 0xFFFFu));
    const uint64_t outer = ((uint64_t)high << 32u) | ((x & 0xFFFFu) * (x & 0xFFFFu));

    return outer + ((y & 0xFFFFu) * (y & 0xFFFFu)) + ((uint64_t)middle << 17u);
#else
    const int64_t sum = ((int64_t)a * a) + ((int64_t)b * b);

    return (uint64_t)sum;
#endif
}

/* These loops write through volatile pointers, or compilers would turn them into calls to the C library. */
CW_INLINE void cw_copy(int32_t *to, const int32_t *from, uint32_t count)
{
    uint32_t done = 0u;

#if CW_DSP
    /* One instruction moves two values. */
    done = count - (count % 2u);
    CW_UNROLL
    for (uint32_t i = 0u; i < done; i += 2u) {
        int32_t first = from[i];
        int32_t second = from[i + 1u];
        CW_TOGETHER(first, second);
        to[i] = first;
        to[i + 1u] = second;
        CW_RELOAD(); /* or the next load would come between the two stores */
    }
#endif
    CW_UNROLL_FEW
    for (uint32_t i = done; i < count; i++) {
        ((volatile int32_t *)to)[i] = from[i];
    }
}

CW_INLINE void cw_gather(int32_t *to, const int32_t *from, const int32_t *columns, uint32_t count)
{
    CW_ROLLED
    for (uint32_t i = 0u; i < count; i++) {
        to[i] = from[columns[i]];
    }
}

/* A gather whose columns come from four nested loops. `loops` has each one's count and step, innermost first. */
CW_INLINE void cw_arrange(volatile int32_t *to, const int32_t *from, const int32_t *loops)
{
    int32_t next = 0;

    CW_ROLLED
    for (int32_t outer = 0; outer < (loops[6] * loops[4]); outer++) {
        const int32_t start = ((outer / loops[4]) * loops[7]) + ((outer % loops[4]) * loops[5]);
        CW_ROLLED
        for (int32_t row = 0; row < loops[2]; row++) {
            CW_ROLLED
            for (int32_t i = 0; i < loops[0]; i++) {
                to[next] = from[start + (row * loops[3]) + (i * loops[1])];
                next++;
            }
        }
    }
}

CW_INLINE void cw_zero(volatile int32_t *to, uint32_t count)
{
    for (uint32_t i = 0u; i < count; i++) {
        to[i] = 0;
    }
}

#endif
