/* Division and logarithms, each good to about one part in 30,000, with no 64-bit divider.
 *
 * Formats: inputs are any int32_t. Quotients have `fraction` bits after the point, and logarithms are Q15.
 */
#ifndef CW_RATIO_H
#define CW_RATIO_H

#include <stdbool.h>

#include "cw_arith.h"

#define CW_MANY_QUOTIENTS 8u /* from here on, it pays to work out which values need no saturating */

/* Dividing by a number is multiplying by `factor` and dividing by 2^shift. */
typedef struct {
    int32_t factor;
    uint32_t shift;
} cw_reciprocal;

/* For quotients with `fraction` bits after the point, 30 at most. A divisor below 1 counts as 1. */
CW_INLINE cw_reciprocal cw_reciprocal_of(int32_t divisor, uint32_t fraction)
{
    const uint32_t positive = (divisor < 1) ? 1u : (uint32_t)divisor;
    const uint32_t length = cw_bit_length(positive);
    /* The divisor's top 16 bits. Setting the highest changes nothing, but shows an analyser that they are not 0. */
    const uint32_t top = ((positive << ((32u - length) & 31u)) >> 16u) | 0x8000u;
    const uint32_t factor = ((0x80000000u + (top / 2u)) / top) << 14u;
    cw_reciprocal reciprocal;

    reciprocal.factor = (int32_t)factor;
    reciprocal.shift = (29u + length) - fraction;
    return reciprocal;
}

CW_INLINE int32_t cw_quotient(int32_t value, cw_reciprocal reciprocal, int32_t limit)
{
    return cw_clamp64(cw_shift64((int64_t)value * reciprocal.factor, reciprocal.shift), -limit, limit);
}

/* The bits by which a value is shifted up, so that its quotient lies in the upper word of the product. */
CW_INLINE uint32_t cw_bits_to_raise(cw_reciprocal reciprocal)
{
    return (reciprocal.shift < 33u) ? (33u - reciprocal.shift) : 0u;
}

/* The quotient before it is saturated, from the product's upper word alone. The raised value fits 32 bits. */
CW_INLINE int32_t cw_upper_quotient(int32_t value, cw_reciprocal reciprocal)
{
    const uint32_t raised = (uint32_t)value << cw_bits_to_raise(reciprocal);
    const uint32_t down = (reciprocal.shift < 33u) ? 1u : (reciprocal.shift - 32u);
    const int64_t product = (int64_t)(int32_t)raised * reciprocal.factor;

    return cw_shift32((int32_t)(product >> 32), down);
}

/* The same bits as cw_quotient, for a shift of 3 or more and a limit of 2^26 at most. A value that is too large to be
 * raised would saturate anyway.
 */
CW_INLINE int32_t cw_small_quotient(int32_t value, cw_reciprocal reciprocal, int32_t limit)
{
    const uint32_t largest = 0x7FFFFFFFu >> cw_bits_to_raise(reciprocal);
    const int32_t raisable = cw_clamp32(value, -(int32_t)largest - 1, (int32_t)largest);

    return cw_clamp32(cw_upper_quotient(raisable, reciprocal), -limit, limit);
}

/* No value up to this magnitude saturates. The margin is twice the reciprocal's largest error. */
CW_INLINE uint32_t cw_safe_dividend(int32_t divisor, uint32_t fraction, int32_t limit)
{
    const int32_t safe_limit = (limit - (limit / 8192)) - 1;
    const int64_t dividend = ((int64_t)safe_limit * cw_larger(divisor, 1)) >> fraction;

    return (uint32_t)cw_clamp64(dividend, 0, INT32_MAX);
}

/* cw_small_quotient, and quicker for a value whose magnitude is `safe` at most. */
CW_INLINE int32_t cw_likely_safe_quotient(int32_t value, cw_reciprocal reciprocal, uint32_t safe, int32_t limit)
{
    int32_t quotient;

    if (((uint32_t)value + safe) <= (2u * safe)) {
        quotient = cw_upper_quotient(value, reciprocal);
    } else {
        int32_t large = value;
        CW_OPAQUE(large); /* keeps this a branch of its own */
        quotient = cw_small_quotient(large, reciprocal, limit);
    }
    return quotient;
}

/* Replaces each value by cw_likely_safe_quotient. Where one instruction can load or store two, it takes two at once. */
CW_INLINE void cw_divide_many(int32_t *values, uint32_t count, cw_reciprocal reciprocal, uint32_t safe, int32_t limit)
{
    uint32_t done = 0u;

#if CW_DSP
    done = count - (count % 2u);
    CW_UNROLL
    for (uint32_t i = 0u; i < done; i += 2u) {
        int32_t first = values[i];
        int32_t second = values[i + 1u];
        CW_TOGETHER(first, second);
        first = cw_likely_safe_quotient(first, reciprocal, safe, limit);
        second = cw_likely_safe_quotient(second, reciprocal, safe, limit);
        values[i] = first;
        values[i + 1u] = second;
        CW_RELOAD();
    }
#endif
    CW_UNROLL_THREE
    for (uint32_t i = done; i < count; i++) {
        values[i] = cw_likely_safe_quotient(values[i], reciprocal, safe, limit);
    }
}

/* Replaces each value by value / divisor, with `fraction` bits after the point, saturated to +-limit. count is 1 or
 * more.
 */
CW_INLINE void cw_divide(int32_t *values, uint32_t count, int32_t divisor, uint32_t fraction, int32_t limit)
{
    const cw_reciprocal reciprocal = cw_reciprocal_of(divisor, fraction);
    const bool is_small = (fraction <= 27u) && (limit <= 0x4000000);

    if (is_small && (count >= CW_MANY_QUOTIENTS)) {
        cw_divide_many(values, count, reciprocal, cw_safe_dividend(divisor, fraction, limit), limit);
    } else {
        int32_t *value = values;

        CW_ROLLED
        do {
            *value = is_small ? cw_small_quotient(*value, reciprocal, limit) : cw_quotient(*value, reciprocal, limit);
            value = &value[1];
            CW_OPAQUE(value);
        } while (value != &values[count]);
    }
}

typedef struct {
    uint32_t groups;   /* each has a divisor of its own */
    uint32_t size;     /* values in a group */
    uint32_t fraction; /* bits after the point of a quotient */
    int32_t limit;     /* its largest magnitude */
} cw_division;

CW_INLINE void cw_ratios(int32_t *values, const int32_t *divisors, const cw_division *division)
{
    CW_ROLLED
    for (uint32_t group = 0u; group < division->groups; group++) {
        int32_t *x = &values[group * division->size];
        cw_divide(x, division->size, divisors[group], division->fraction, division->limit);
    }
}

/* 2^15 * log2(value + offset). A sum below 1 counts as 1. knots has 2^15 * log2(1 + i / 64), for i up to 64. */
CW_INLINE void cw_logarithms(int32_t *values, uint32_t count, int32_t offset, const uint16_t *knots)
{
    CW_ROLLED
    for (uint32_t i = 0u; i < count; i++) {
        const int32_t sum = values[i] + offset;
        const uint32_t positive = (sum < 1) ? 1u : (uint32_t)sum;
        const uint32_t length = cw_bit_length(positive);
        const uint32_t top = positive << ((32u - length) & 31u);
        const uint16_t *knot = &knots[(top >> 25u) & 63u];
        const uint32_t rise = ((uint32_t)knot[1] - knot[0]) * ((top >> 10u) & 0x7FFFu);
        const uint32_t logarithm = ((length - 1u) << 15u) + knot[0] + ((rise + 0x4000u) >> 15u);
        values[i] = (int32_t)logarithm;
    }
}

#endif
