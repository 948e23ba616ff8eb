/* Moments of a distribution: of a record's values, or of frequency with a spectrum's power as its weight.
 *
 * Formats: skewness and kurtosis are Q10. The others are in the values' unit times `unit`. Weights are Q20.
 */
#ifndef CW_SHAPE_H
#define CW_SHAPE_H

#include "cw_ratio.h"
#include "cw_sqrt.h"

/* The outputs for each group. */
#define CW_SHAPE_MEAN 0u
#define CW_SHAPE_DEVIATION 1u
#define CW_SHAPE_SKEWNESS 2u
#define CW_SHAPE_KURTOSIS 3u
#define CW_SHAPE_ABSOLUTE_DEVIATION 4u
#define CW_SHAPE_LEAST 5u
#define CW_SHAPE_MOST 6u
#define CW_SHAPE_RMS 7u
#define CW_SHAPE_OUTPUTS 8u

#define CW_SHAPE_MOST_WEIGHT 0x200000 /* twice what the weights should add up to */
#define CW_SHAPE_FURTHEST 0x20000     /* 128 deviations in Q10, which keeps fourth powers within 64 bits */

typedef struct {
    const int32_t *starts; /* of each group */
    uint32_t groups;
    uint32_t length;       /* below 2^16 */
    int32_t unit;          /* multiplies each value */
    int32_t first_bin;     /* if 0 or more, values count up from here, and the inputs are Q15 roots of their weights */
    int32_t higher;        /* skewness and kurtosis, in Q10, are wanted */
} cw_shape;

/* sum / count, rounded, in 16-bit steps. */
CW_CODE_SECTION static inline int64_t cw_mean_of(int64_t sum, uint32_t count)
{
    const int64_t raised = sum + (int64_t)(count / 2u);
    const uint64_t magnitude = (raised < 0) ? ((uint64_t)(-raised) + (count - 1u)) : (uint64_t)raised;
    uint64_t quotient = 0u;
    uint32_t rest = 0u;

    CW_UNROLL
    for (uint32_t step = 4u; step > 0u; step--) {
        const uint32_t part = (rest << 16u) | ((uint32_t)(magnitude >> (16u * (step - 1u))) & 0xFFFFu);
        quotient = (quotient << 16u) | (part / count);
        rest = part % count;
    }
    return (raised < 0) ? -(int64_t)quotient : (int64_t)quotient;
}

CW_INLINE int64_t cw_shape_mean(int64_t sum, const cw_shape *shape)
{
    return (shape->first_bin >= 0) ? cw_shift64(sum, 20u) : cw_mean_of(sum, shape->length);
}

CW_INLINE int32_t cw_shape_value(const int32_t *x, uint32_t i, const cw_shape *shape)
{
    return ((shape->first_bin >= 0) ? (shape->first_bin + (int32_t)i) : x[i]) * shape->unit;
}

/* `left` is the weight that may still be given out. */
CW_INLINE int32_t cw_shape_weight(const int32_t *x, uint32_t i, const cw_shape *shape, int32_t *left)
{
    int32_t weight = 1;

    if (shape->first_bin >= 0) {
        weight = cw_clamp32(cw_shift32(x[i] * x[i], 10u), 0, *left);
        *left -= weight;
    }
    return weight;
}

CW_INLINE void cw_shape_higher(int32_t *out, const int32_t *x, const cw_shape *shape)
{
    const cw_reciprocal per_deviation = cw_reciprocal_of(out[CW_SHAPE_DEVIATION], 10u);
    int32_t left = CW_SHAPE_MOST_WEIGHT;
    int64_t thirds = 0;
    int64_t fourths = 0;

    CW_ROLLED
    for (uint32_t i = 0u; i < shape->length; i++) {
        const int32_t weight = cw_shape_weight(x, i, shape, &left);
        const int32_t gap = cw_shape_value(x, i, shape) - out[CW_SHAPE_MEAN];
        const int32_t z = cw_quotient(gap, per_deviation, CW_SHAPE_FURTHEST);
        const int32_t square = (int32_t)cw_shift64((int64_t)z * z, 10u);
        thirds += cw_shift64((int64_t)square * z, 10u) * weight;
        fourths += cw_shift64((int64_t)square * square, 10u) * weight;
    }
    out[CW_SHAPE_SKEWNESS] = cw_clamp64(cw_shape_mean(thirds, shape), -INT32_MAX, INT32_MAX);
    out[CW_SHAPE_KURTOSIS] = cw_clamp64(cw_shape_mean(fourths, shape), 0, INT32_MAX);
}

CW_INLINE void cw_shape_of(int32_t *out, const int32_t *x, const cw_shape *shape)
{
    int32_t left = CW_SHAPE_MOST_WEIGHT;
    int32_t least = INT32_MAX;
    int32_t most = -INT32_MAX;
    int64_t sum = 0;
    int64_t gaps = 0;
    int64_t squares = 0;

    CW_ROLLED
    for (uint32_t i = 0u; i < shape->length; i++) {
        const int32_t value = cw_shape_value(x, i, shape);
        sum += (int64_t)value * cw_shape_weight(x, i, shape, &left);
        least = (value < least) ? value : least;
        most = (value > most) ? value : most;
    }
    const int32_t mean = (int32_t)cw_shape_mean(sum, shape);
    left = CW_SHAPE_MOST_WEIGHT;
    CW_ROLLED
    for (uint32_t i = 0u; i < shape->length; i++) {
        const int32_t weight = cw_shape_weight(x, i, shape, &left);
        const int32_t gap = cw_shape_value(x, i, shape) - mean;
        gaps += (int64_t)((gap < 0) ? -gap : gap) * weight;
        squares += (int64_t)gap * gap * weight;
    }
    const int64_t variance = cw_shape_mean(squares, shape);
    const int64_t power = variance + ((int64_t)mean * mean);
    out[CW_SHAPE_MEAN] = mean;
    out[CW_SHAPE_DEVIATION] = cw_sqrt((uint64_t)variance);
    out[CW_SHAPE_SKEWNESS] = 0;
    out[CW_SHAPE_KURTOSIS] = 0;
    out[CW_SHAPE_ABSOLUTE_DEVIATION] = (int32_t)cw_shape_mean(gaps, shape);
    out[CW_SHAPE_LEAST] = least;
    out[CW_SHAPE_MOST] = most;
    out[CW_SHAPE_RMS] = cw_sqrt((uint64_t)power);
    if (shape->higher != 0) {
        cw_shape_higher(out, x, shape);
    }
}

CW_INLINE void cw_shapes(int32_t *out, const int32_t *in, const cw_shape *shape)
{
    CW_ROLLED
    for (uint32_t group = 0u; group < shape->groups; group++) {
        cw_shape_of(&out[CW_SHAPE_OUTPUTS * group], &in[shape->starts[group]], shape);
    }
}

#endif
