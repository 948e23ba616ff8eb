/* The Arm DSP instructions behind the tuned kernels (Cortex-M4, M7, M33 and R5).
 *
 * A pair is two neighbouring int16_t values in one register. Both operands of an instruction are
 * always loaded the same way, so byte order does not matter. They are volatile so that they stay in the order
 * written, which needs fewer registers than the compiler's.
 */
#ifndef CW_DSP_H
#define CW_DSP_H

#include <stdint.h>

typedef int32_t __attribute__((may_alias)) cw_pair;
typedef int32_t __attribute__((may_alias, aligned(2))) cw_unaligned_pair;

/* Saturates each half of a pair, in place, to a constant number of bits. */
#define CW_SSAT16(pair, bits) __asm__ volatile("ssat16 %0, %1, %0" : "+r"(pair) : "I"(bits))

/* Loads eight pairs from a multiple of four bytes, and gives the address after them.
 *
 * One instruction does it, but only into registers that rise. These avoid the frame pointers and the platform's own.
 */
CW_INLINE const int16_t *cw_load_eight(int32_t *pairs, const int16_t *from)
{
    const int16_t *next = from;
    register int32_t a __asm__("r3");
    register int32_t b __asm__("r4");
    register int32_t c __asm__("r5");
    register int32_t d __asm__("r6");
    register int32_t e __asm__("r8");
    register int32_t f __asm__("r10");
    register int32_t g __asm__("r12");
    register int32_t h __asm__("lr");

    __asm__ volatile("ldmia %8!, {%0, %1, %2, %3, %4, %5, %6, %7}"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d), "=r"(e), "=r"(f), "=r"(g), "=r"(h), "+r"(next)
                     :
                     : "memory");
    pairs[0] = a;
    pairs[1] = b;
    pairs[2] = c;
    pairs[3] = d;
    pairs[4] = e;
    pairs[5] = f;
    pairs[6] = g;
    pairs[7] = h;
    return next;
}

/* The same from a multiple of two bytes, for which it takes eight instructions. */
CW_INLINE const int16_t *cw_load_eight_unaligned(int32_t *pairs, const int16_t *from)
{
    const int16_t *next = &from[16];

    CW_UNROLL
    for (uint32_t i = 0u; i < 8u; i++) {
        pairs[i] = ((const volatile cw_unaligned_pair *)from)[i];
    }
    CW_OPAQUE(next);
    return next;
}

/* cw_load_eight for four pairs, which leaves registers for several sums. */
CW_INLINE const int16_t *cw_load_four(int32_t *pairs, const int16_t *from)
{
    const int16_t *next = from;
    register int32_t a __asm__("r3");
    register int32_t b __asm__("r4");
    register int32_t c __asm__("r5");
    register int32_t d __asm__("r6");

    __asm__ volatile("ldmia %4!, {%0, %1, %2, %3}" : "=r"(a), "=r"(b), "=r"(c), "=r"(d), "+r"(next) : : "memory");
    pairs[0] = a;
    pairs[1] = b;
    pairs[2] = c;
    pairs[3] = d;
    return next;
}

/* The same for two pairs, which may go to any registers. */
CW_INLINE const int16_t *cw_load_two(int32_t *pairs, const int16_t *from)
{
    const int16_t *next = from;

#if defined(__thumb2__)
    __asm__ volatile("ldrd %0, %1, [%2], #8" : "=&r"(pairs[0]), "=&r"(pairs[1]), "+r"(next) : : "memory");
#else
    /* In the Arm instruction set, they would have to be neighbours. */
    pairs[0] = ((const cw_pair *)from)[0];
    pairs[1] = ((const cw_pair *)from)[1];
    next = &from[4];
#endif
    return next;
}

/* Loads four words into registers that cw_load_four leaves alone, and gives the address after them. */
CW_INLINE const int32_t *cw_load_four_words(int32_t *words, const int32_t *from)
{
    const int32_t *next = from;
    register int32_t a __asm__("r8");
    register int32_t b __asm__("r10");
    register int32_t c __asm__("r12");
    register int32_t d __asm__("lr");

    __asm__ volatile("ldmia %4!, {%0, %1, %2, %3}" : "=r"(a), "=r"(b), "=r"(c), "=r"(d), "+r"(next) : : "memory");
    words[0] = a;
    words[1] = b;
    words[2] = c;
    words[3] = d;
    return next;
}

/* Stores eight pairs in the way that cw_load_eight loads them. */
CW_INLINE int16_t *cw_store_eight(int16_t *to, const int32_t *pairs)
{
    int16_t *next = to;
    register int32_t a __asm__("r3") = pairs[0];
    register int32_t b __asm__("r4") = pairs[1];
    register int32_t c __asm__("r5") = pairs[2];
    register int32_t d __asm__("r6") = pairs[3];
    register int32_t e __asm__("r8") = pairs[4];
    register int32_t f __asm__("r10") = pairs[5];
    register int32_t g __asm__("r12") = pairs[6];
    register int32_t h __asm__("lr") = pairs[7];

    __asm__ volatile("stmia %0!, {%1, %2, %3, %4, %5, %6, %7, %8}"
                     : "+&r"(next)
                     : "r"(a), "r"(b), "r"(c), "r"(d), "r"(e), "r"(f), "r"(g), "r"(h)
                     : "memory");
    return next;
}

/* sum + the dot product of two pairs. */
CW_INLINE int32_t cw_smlad(int32_t a, int32_t b, int32_t sum)
{
    int32_t result;
    __asm__ volatile("smlad %0, %1, %2, %3" : "=r"(result) : "r"(a), "r"(b), "r"(sum));
    return result;
}

/* The same in the sum's own register, which leaves compilers no way to need another. */
CW_INLINE int32_t cw_smlad_in_place(int32_t a, int32_t b, int32_t sum)
{
    int32_t result = sum;
    __asm__ volatile("smlad %0, %1, %2, %0" : "+r"(result) : "r"(a), "r"(b));
    return result;
}

/* cw_smlad with the halves of b exchanged. */
CW_INLINE int32_t cw_smladx(int32_t a, int32_t b, int32_t sum)
{
    int32_t result;
    __asm__ volatile("smladx %0, %1, %2, %3" : "=r"(result) : "r"(a), "r"(b), "r"(sum));
    return result;
}

/* The dot product of two pairs. */
CW_INLINE int32_t cw_smuad(int32_t a, int32_t b)
{
    int32_t result;
    __asm__ volatile("smuad %0, %1, %2" : "=r"(result) : "r"(a), "r"(b));
    return result;
}

/* sum + (a pair's earlier value - its later one) * factor, for a factor from 0 to 32767. */
CW_INLINE int32_t cw_add_fall(int32_t sum, int32_t pair, uint32_t factor)
{
    const uint32_t twice = factor * 0x10001u;
    int32_t result;

#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    __asm__ volatile("smusd %0, %1, %2" : "=r"(result) : "r"(pair), "r"(twice));
    result = sum - result;
#else
    __asm__ volatile("smlsd %0, %1, %2, %3" : "=r"(result) : "r"(pair), "r"(twice), "r"(sum));
#endif
    return result;
}

/* sum + the square of a word's lower 16 bits, which are signed. */
CW_INLINE int32_t cw_add_lower_square(int32_t sum, int32_t word)
{
    int32_t result;
    __asm__ volatile("smlabb %0, %1, %1, %2" : "=r"(result) : "r"(word), "r"(sum));
    return result;
}

/* The same without a sum. */
CW_INLINE int32_t cw_lower_square(int32_t word)
{
    int32_t result;
    __asm__ volatile("smulbb %0, %1, %1" : "=r"(result) : "r"(word));
    return result;
}

/* sum + the dot product of two pairs, in 64 bits. */
CW_INLINE int64_t cw_smlald(int32_t a, int32_t b, int64_t sum)
{
    int64_t result = sum;
    __asm__ volatile("smlald %Q0, %R0, %1, %2" : "+r"(result) : "r"(a), "r"(b));
    return result;
}

/* sum + a * b, in 64 bits. */
CW_INLINE int64_t cw_smlal(int32_t a, int32_t b, int64_t sum)
{
    int64_t result = sum;
    __asm__ volatile("smlal %Q0, %R0, %1, %2" : "+r"(result) : "r"(a), "r"(b));
    return result;
}

/* Bytes 0 and 2 of a word as a pair, or bytes 1 and 3 if it is `rotated`. */
CW_INLINE int32_t cw_bytes(int32_t four, int32_t rotated)
{
    int32_t result;
    if (rotated != 0) {
        __asm__ volatile("sxtb16 %0, %1, ror #8" : "=r"(result) : "r"(four));
    } else {
        __asm__ volatile("sxtb16 %0, %1" : "=r"(result) : "r"(four));
    }
    return result;
}

/* Of four bytes in memory, the first and third, and the second and fourth, each as a pair. */
CW_INLINE int32_t cw_earlier_bytes(int32_t four)
{
    return cw_bytes(four, (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) ? 1 : 0);
}

CW_INLINE int32_t cw_later_bytes(int32_t four)
{
    return cw_bytes(four, (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) ? 0 : 1);
}

/* The sample of a pair that comes first in memory, and the one that comes second. */
CW_INLINE int32_t cw_earlier_half(int32_t pair)
{
    return (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) ? (pair >> 16) : (int16_t)pair;
}

CW_INLINE int32_t cw_later_half(int32_t pair)
{
    return (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) ? (int16_t)pair : (pair >> 16);
}

/* A word with the pair's later sample in its upper half. */
CW_INLINE int32_t cw_later_on_top(int32_t pair)
{
    return (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) ? (int32_t)((uint32_t)pair << 16u) : pair;
}

/* The pair that two values of 16 bits would load as. */
CW_INLINE int32_t cw_pair_of(int32_t earlier, int32_t later)
{
    const uint32_t low = (uint32_t)((__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) ? later : earlier);
    const uint32_t high = (uint32_t)((__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) ? earlier : later);

    return (int32_t)((high << 16u) | (low & 0xFFFFu));
}

/* A word with its lower 16 bits cleared. Compilers would spend a register on the mask. */
CW_INLINE int32_t cw_upper_half_only(int32_t word)
{
    int32_t result = word;
    __asm__("bfc %0, #0, #16" : "+r"(result));
    return result;
}

/* count, plus one if value is at least limit. */
CW_INLINE int32_t cw_count_not_below(int32_t count, uint32_t value, uint32_t limit)
{
    int32_t result = count;
    __asm__("cmp %1, %2\n\tadc %0, %0, #0" : "+r"(result) : "r"(value), "r"(limit) : "cc");
    return result;
}

/* a - b, saturated. */
CW_INLINE int32_t cw_qsub(int32_t a, int32_t b)
{
    int32_t result;
    __asm__("qsub %0, %1, %2" : "=r"(result) : "r"(a), "r"(b));
    return result;
}

/* a - b for each half, saturated. */
CW_INLINE int32_t cw_qsub16(int32_t a, int32_t b)
{
    int32_t result;
    __asm__ volatile("qsub16 %0, %1, %2" : "=r"(result) : "r"(a), "r"(b));
    return result;
}

/* a * b / 2^32, rounded. */
CW_INLINE int32_t cw_smmulr(int32_t a, int32_t b)
{
    int32_t result;
    __asm__ volatile("smmulr %0, %1, %2" : "=r"(result) : "r"(a), "r"(b));
    return result;
}

/* sum + a * b / 2^32, rounded. */
CW_INLINE int32_t cw_smmlar(int32_t a, int32_t b, int32_t sum)
{
    int32_t result;
    __asm__ volatile("smmlar %0, %1, %2, %3" : "=r"(result) : "r"(a), "r"(b), "r"(sum));
    return result;
}

/* sum + a * b / 2^32, rounded down. */
CW_INLINE int32_t cw_smmla(int32_t a, int32_t b, int32_t sum)
{
    int32_t result;
    __asm__ volatile("smmla %0, %1, %2, %3" : "=r"(result) : "r"(a), "r"(b), "r"(sum));
    return result;
}

/* sum + (-a * b) / 2^32, rounded. */
CW_INLINE int32_t cw_smmlsr(int32_t a, int32_t b, int32_t sum)
{
    int32_t result;
    __asm__ volatile("smmlsr %0, %1, %2, %3" : "=r"(result) : "r"(a), "r"(b), "r"(sum));
    return result;
}

#endif
