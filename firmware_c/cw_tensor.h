/* What neural networks need beside dense layers. A sequence has its channels innermost. */
#ifndef CW_TENSOR_H
#define CW_TENSOR_H

#include "cw_decide.h"
#include "cw_ratio.h"
#include "cw_sqrt.h"
#include "cw_window.h"

/* The tables repeat along the values. */
typedef struct {
    const int32_t *first;
    const int32_t *second; /* null with one input */
    const int64_t *bias;   /* holds the half that rounds */
    uint32_t period;
    uint32_t shift;
    int32_t low;
    int32_t high;
} cw_mix;

/* (a * first + b * second + bias) / 2^shift, saturated. count is a multiple of the period. */
CW_INLINE void cw_mix_values(int32_t *values, const int32_t *b, uint32_t count, const cw_mix *mix)
{
    CW_ROLLED
    for (uint32_t start = 0u; start < count; start += mix->period) {
        CW_ROLLED
        for (uint32_t i = 0u; i < mix->period; i++) {
            int64_t sum = mix->bias[i] + ((int64_t)values[start + i] * mix->first[i]);
            if (mix->second != CW_NULL) {
                sum += (int64_t)b[start + i] * mix->second[i];
            }
            values[start + i] = cw_clamp64(sum >> mix->shift, mix->low, mix->high);
        }
    }
}

/* Each channel's largest value in each window, or its sum / 2^shift within +-limit. Padding does not count. */
CW_INLINE void cw_pool(int32_t *out, const int32_t *in, const cw_window *window, int32_t largest, uint32_t shift,
                       int32_t limit)
{
    CW_ROLLED
    for (uint32_t place = 0u; place < window->places; place++) {
        CW_ROLLED
        for (uint32_t channel = 0u; channel < window->channels; channel++) {
            int32_t result = (largest != 0) ? -limit : 0;
            CW_UNROLL
            for (uint32_t tap = 0u; tap < window->taps; tap++) {
                const uint32_t at = cw_window_at(window, place, tap);
                if (cw_window_holds(window, at) != 0) {
                    const int32_t value = in[(at * window->channels) + channel];
                    result = (largest == 0) ? (result + value) : ((value > result) ? value : result);
                }
            }
            out[(place * window->channels) + channel] = cw_clamp32(cw_shift32(result, shift), -limit, limit);
        }
    }
}

/* For each group, every row of a with every row of b: their dot product / 2^shift, saturated to 16 bits. */
CW_INLINE void cw_products(int32_t *out, const int32_t *a, const int32_t *b, uint32_t groups, uint32_t rows,
                           uint32_t columns, uint32_t depth, uint32_t shift)
{
    CW_ROLLED
    for (uint32_t row = 0u; row < (groups * rows); row++) {
        const int32_t *own = &a[row * depth];
        CW_ROLLED
        for (uint32_t column = 0u; column < columns; column++) {
            const int32_t *other = &b[(((row / rows) * columns) + column) * depth];
            int64_t sum = 0;
            CW_UNROLL
            for (uint32_t i = 0u; i < depth; i++) {
                sum += (int64_t)own[i] * other[i];
            }
            out[(row * columns) + column] = cw_clamp64(cw_shift64(sum, shift), -INT16_MAX, INT16_MAX);
        }
    }
}

/* Each group less its mean, over the root of its sum of squares plus epsilon, in Q15. */
CW_INLINE void cw_normalise(int32_t *values, uint32_t groups, uint32_t size, int64_t epsilon)
{
    CW_ROLLED
    for (uint32_t group = 0u; group < groups; group++) {
        int32_t *x = &values[group * size];
        int32_t sum = 0;
        int64_t squares = epsilon;

        CW_ROLLED
        for (uint32_t i = 0u; i < size; i++) {
            sum += x[i];
        }
        CW_ROLLED
        for (uint32_t i = 0u; i < size; i++) {
            x[i] = (x[i] * (int32_t)size) - sum;
            squares += (int64_t)x[i] * x[i];
        }
        const int32_t root = cw_sqrt((uint64_t)squares);
        cw_ratios(x, &root, 1u, size, 15u, INT16_MAX);
    }
}

/* Each group's softmax in Q15, for scores in which 2^fraction doubles the odds. */
CW_INLINE void cw_softmax(int32_t *values, uint32_t groups, uint32_t size, uint32_t fraction)
{
    CW_ROLLED
    for (uint32_t group = 0u; group < groups; group++) {
        int32_t *x = &values[group * size];
        const int32_t top = x[cw_highest(x, size)];
        int32_t total = 0;

        CW_ROLLED
        for (uint32_t i = 0u; i < size; i++) {
            x[i] = cw_odds(top - x[i], fraction);
            total += x[i];
        }
        cw_ratios(x, &total, 1u, size, 15u, INT16_MAX);
    }
}

#endif
