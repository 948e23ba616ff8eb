/* Moments of a distribution: of a record's values, or of frequency with a spectrum's power as its weight. */
#ifndef CW_SHAPE_H
#define CW_SHAPE_H

#include "cw_ratio.h"
#include "cw_sqrt.h"

#define CW_SHAPE_OUTPUTS 8u /* mean, deviation, skewness, kurtosis, mean absolute deviation, least, most, RMS */
#define CW_SHAPE_WEIGHT 0x100000u

typedef struct {
    const int32_t *starts; /* of each group */
    uint32_t groups;
    uint32_t length;       /* below 2^16 */
    int32_t unit;          /* multiplies each value */
    int32_t first_bin;     /* if 0 or more, values count up from here, and the inputs are Q15 roots of their weights */
    int32_t higher;        /* skewness and kurtosis, in Q10, are wanted */
} cw_shape;

/* sum / count, rounded, in 16-bit steps. */
static inline int64_t cw_mean_of(int64_t sum, uint32_t count)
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

/* `left` keeps the weights from adding up to more than twice what they should. */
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
    const cw_reciprocal per_deviation = cw_reciprocal_of(out[1], 10u);
    int32_t left = 2 * (int32_t)CW_SHAPE_WEIGHT;
    int64_t thirds = 0;
    int64_t fourths = 0;

    CW_ROLLED
    for (uint32_t i = 0u; i < shape->length; i++) {
        const int32_t weight = cw_shape_weight(x, i, shape, &left);
        const int32_t z = cw_quotient(cw_shape_value(x, i, shape) - out[0], per_deviation, 0x20000);
        const int32_t square = (int32_t)cw_shift64((int64_t)z * z, 10u);
        thirds += cw_shift64((int64_t)square * z, 10u) * weight;
        fourths += cw_shift64((int64_t)square * square, 10u) * weight;
    }
    out[2] = cw_clamp64(cw_shape_mean(thirds, shape), -INT32_MAX, INT32_MAX);
    out[3] = cw_clamp64(cw_shape_mean(fourths, shape), 0, INT32_MAX);
}

CW_INLINE void cw_shape_of(int32_t *out, const int32_t *x, const cw_shape *shape)
{
    int32_t left = 2 * (int32_t)CW_SHAPE_WEIGHT;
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
    left = 2 * (int32_t)CW_SHAPE_WEIGHT;
    CW_ROLLED
    for (uint32_t i = 0u; i < shape->length; i++) {
        const int32_t weight = cw_shape_weight(x, i, shape, &left);
        const int32_t gap = cw_shape_value(x, i, shape) - mean;
        gaps += (int64_t)((gap < 0) ? -gap : gap) * weight;
        squares += (int64_t)gap * gap * weight;
    }
    const int64_t variance = cw_shape_mean(squares, shape);
    const int64_t power = variance + ((int64_t)mean * mean);
    out[0] = mean;
    out[1] = cw_sqrt((uint64_t)variance);
    out[2] = 0;
    out[3] = 0;
    out[4] = (int32_t)cw_shape_mean(gaps, shape);
    out[5] = least;
    out[6] = most;
    out[7] = cw_sqrt((uint64_t)power);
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
