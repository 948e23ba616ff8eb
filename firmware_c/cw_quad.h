/* Sums of products, four at a time. This is the only part of the network kernels that differs between CPUs.
 *
 * Formats: values and weights fit 16 bits, and no weight is -32768. A sum is exact, in 32 bits or in 64.
 */
#ifndef CW_QUAD_H
#define CW_QUAD_H

#include "cw_arith.h"

/* The columns in one pass of an unrolled loop: enough to spread the loop's own cost, in little flash. */
#if CW_DSP
#define CW_COLUMNS_A_PASS 32u
#else
#define CW_COLUMNS_A_PASS 16u
#endif

/* An M0 loads a whole word and splits it more quickly than it loads the signed parts. */
#if CW_THUMB1 && defined(__ARMEL__)
#define CW_LOADS_WORDS 1
typedef int32_t __attribute__((may_alias)) cw_word;
#else
#define CW_LOADS_WORDS 0
#endif

/* Only one of the two is in use, and the compiler drops the other. */
typedef struct {
    int32_t narrow;
    int64_t wide;
} cw_sum;

/* A place in a table of weights. Only one of the two is in use. */
typedef struct {
    const int8_t *bytes;
    const int16_t *halves;
} cw_weights;

/* Four neighbouring values or weights, in registers. */
typedef struct {
#if CW_DSP
    int32_t pairs[2];
#else
    int32_t each[4];
#endif
} cw_quad;

/* `is_aligned` says that the values start at a multiple of four bytes. */
CW_INLINE cw_quad cw_quad_of_halves(const int16_t *values, int32_t is_aligned)
{
    cw_quad quad;

#if CW_DSP
    if (is_aligned != 0) {
        quad.pairs[0] = ((const cw_pair *)values)[0];
        quad.pairs[1] = ((const cw_pair *)values)[1];
        CW_TOGETHER(quad.pairs[0], quad.pairs[1]);
    } else {
        quad.pairs[0] = ((const cw_unaligned_pair *)values)[0];
        quad.pairs[1] = ((const cw_unaligned_pair *)values)[1];
    }
#else
    (void)is_aligned;
#if CW_LOADS_WORDS
    if (is_aligned != 0) {
        const int32_t first = ((const cw_word *)values)[0];
        const int32_t second = ((const cw_word *)values)[1];
        quad.each[0] = (int16_t)first;
        quad.each[1] = first >> 16;
        quad.each[2] = (int16_t)second;
        quad.each[3] = second >> 16;
    } else
#endif
    {
        quad.each[0] = values[0];
        quad.each[1] = values[1];
        quad.each[2] = values[2];
        quad.each[3] = values[3];
    }
#endif
    return quad;
}

#if CW_DSP
/* Two quads that are neighbours, from a multiple of four bytes. It gives the address after them. */
CW_INLINE const int16_t *cw_quads_of_halves(cw_quad *quads, const int16_t *halves)
{
    int32_t pairs[4];
    const int16_t *next = cw_load_four(pairs, halves);

    quads[0].pairs[0] = pairs[0];
    quads[0].pairs[1] = pairs[1];
    quads[1].pairs[0] = pairs[2];
    quads[1].pairs[1] = pairs[3];
    return next;
}

CW_INLINE cw_quad cw_quad_of_word(int32_t four)
{
    cw_quad quad;

    quad.pairs[0] = cw_earlier_bytes(four);
    quad.pairs[1] = cw_later_bytes(four);
    return quad;
}
#endif

/* The four bytes lie in the order 0, 2, 1, 3, in which one instruction widens the two of a pair. */
CW_INLINE cw_quad cw_quad_of_bytes(const int8_t *bytes)
{
    cw_quad quad;

#if CW_DSP
    quad = cw_quad_of_word(*(const cw_pair *)bytes);
#elif CW_LOADS_WORDS
    const int32_t four = *(const cw_word *)bytes;
    quad.each[0] = (int8_t)four;
    quad.each[1] = (int8_t)(four >> 16);
    quad.each[2] = (int8_t)(four >> 8);
    quad.each[3] = four >> 24;
#else
    quad.each[0] = bytes[0];
    quad.each[1] = bytes[2];
    quad.each[2] = bytes[1];
    quad.each[3] = bytes[3];
#endif
    return quad;
}

/* Two such quads that are neighbours, which one instruction can load. */
CW_INLINE void cw_quads_of_bytes(cw_quad *quads, const int8_t *bytes)
{
#if CW_DSP
    int32_t first = ((const cw_pair *)bytes)[0];
    int32_t second = ((const cw_pair *)bytes)[1];

    CW_TOGETHER(first, second);
    quads[0] = cw_quad_of_word(first);
    quads[1] = cw_quad_of_word(second);
#else
    quads[0] = cw_quad_of_bytes(bytes);
    quads[1] = cw_quad_of_bytes(&bytes[4]);
#endif
}

/* Adds the four products to a sum that is known to fit 32 bits. */
CW_INLINE int32_t cw_add_products32(int32_t sum, cw_quad values, cw_quad weights)
{
#if CW_DSP
    return cw_smlad(values.pairs[1], weights.pairs[1], cw_smlad(values.pairs[0], weights.pairs[0], sum));
#else
    int32_t total = sum;

    CW_UNROLL_ALL
    for (uint32_t i = 0u; i < 4u; i++) {
        total += values.each[i] * weights.each[i];
    }
    CW_OPAQUE(total);
    CW_SETTLED(total);
    return total;
#endif
}

/* The same in 64 bits. Any two products fit 32 bits, and with weights of 8 bits all four do. */
CW_INLINE int64_t cw_add_products64(int64_t sum, cw_quad values, cw_quad weights, uint32_t weight_bits)
{
#if CW_DSP
    (void)weight_bits;
    return cw_smlald(values.pairs[1], weights.pairs[1], cw_smlald(values.pairs[0], weights.pairs[0], sum));
#else
    const int32_t first = (values.each[0] * weights.each[0]) + (values.each[1] * weights.each[1]);
    const int32_t second = (values.each[2] * weights.each[2]) + (values.each[3] * weights.each[3]);
    int64_t total;

    if (weight_bits == 8u) {
        const int32_t both = first + second;
        total = sum + both;
    } else {
        total = (sum + first) + second;
    }
    CW_OPAQUE(total);
    return total;
#endif
}

#endif
