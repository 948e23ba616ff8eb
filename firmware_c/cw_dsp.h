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

/* Each half of a pair, saturated to a constant number of bits. */
#define CW_SSAT16(result, pair, bits) __asm__ volatile("ssat16 %0, %1, %2" : "=r"(result) : "I"(bits), "r"(pair))

/* sum + the dot product of two pairs. */
CW_INLINE int32_t cw_smlad(int32_t a, int32_t b, int32_t sum)
{
    int32_t result;
    __asm__ volatile("smlad %0, %1, %2, %3" : "=r"(result) : "r"(a), "r"(b), "r"(sum));
    return result;
}

/* The same with the halves of b exchanged. */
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

/* sum + the dot product of two pairs, in 64 bits. */
CW_INLINE int64_t cw_smlald(int32_t a, int32_t b, int64_t sum)
{
    int64_t result = sum;
    __asm__ volatile("smlald %Q0, %R0, %1, %2" : "+r"(result) : "r"(a), "r"(b));
    return result;
}

/* Of four bytes in memory, the first and third, and the second and fourth, each as a pair. */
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

/* The pair that two values of 16 bits would load as. */
CW_INLINE int32_t cw_pair_of(int32_t earlier, int32_t later)
{
    const uint32_t low = (uint32_t)((__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) ? later : earlier);
    const uint32_t high = (uint32_t)((__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) ? earlier : later);

    return (int32_t)((high << 16u) | (low & 0xFFFFu));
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

/* sum + (-a * b) / 2^32, rounded. */
CW_INLINE int32_t cw_smmlsr(int32_t a, int32_t b, int32_t sum)
{
    int32_t result;
    __asm__ volatile("smmlsr %0, %1, %2, %3" : "=r"(result) : "r"(a), "r"(b), "r"(sum));
    return result;
}

#endif
