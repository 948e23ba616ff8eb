/* What neural networks need beside dense layers. A sequence has its channels innermost.
 *
 * Formats: activations are int32_t words in scales that the generator chose from data. Each kernel says what it gives.
 */
#ifndef CW_TENSOR_H
#define CW_TENSOR_H

#include "cw_decide.h"
#include "cw_ratio.h"
#include "cw_sqrt.h"
#include "cw_window.h"

typedef struct {
    const int32_t *first;  /* the factors of the first input */
    const int32_t *second; /* those of the second, or null with one input */
    const int64_t *bias;   /* holds the half that rounds */
    uint32_t count;        /* of values: a multiple of the period */
    uint32_t period;       /* the length of the tables, which repeat along the values */
    uint32_t shift;
    int32_t low;
    int32_t high;
} cw_mix;

/* Replaces each value by (value * first + other * second + bias) / 2^shift, saturated to [low, high]. */
CW_INLINE void cw_mix_values(int32_t *values, const int32_t *others, const cw_mix *mix)
{
    CW_ROLLED
    for (uint32_t start = 0u; start < mix->count; start += mix->period) {
        CW_ROLLED
        for (uint32_t i = 0u; i < mix->period; i++) {
            int64_t sum = mix->bias[i] + ((int64_t)values[start + i] * mix->first[i]);
            if (mix->second != CW_NULL) {
                sum += (int64_t)others[start + i] * mix->second[i];
            }
            values[start + i] = cw_clamp64(sum >> mix->shift, mix->low, mix->high);
        }
    }
}

typedef struct {
    const cw_window *window;
    int32_t largest; /* or else the sum */
    uint32_t shift;
} cw_pooling;

/* Each channel's largest value or sum in each window, / 2^shift, saturated to 16 bits. Padding does not count. */
CW_INLINE void cw_pool(int32_t *out, const int32_t *in, const cw_pooling *pooling)
{
    const cw_window *window = pooling->window;

    CW_ROLLED
    for (uint32_t place = 0u; place < window->places; place++) {
        CW_ROLLED
        for (uint32_t channel = 0u; channel < window->channels; channel++) {
            int32_t pooled = (pooling->largest != 0) ? -INT16_MAX : 0;
            CW_UNROLL
            for (uint32_t tap = 0u; tap < window->taps; tap++) {
                const uint32_t step = cw_window_at(window, place, tap);
                if (cw_window_holds(window, step) != 0) {
                    const int32_t value = in[(step * window->channels) + channel];
                    pooled = (pooling->largest != 0) ? cw_larger(pooled, value) : (pooled + value);
                }
            }
            pooled = cw_shift32(pooled, pooling->shift);
            out[(place * window->channels) + channel] = cw_clamp32(pooled, -INT16_MAX, INT16_MAX);
        }
    }
}

typedef struct {
    uint32_t groups;
    uint32_t rows;    /* of the first input in each group */
    uint32_t columns; /* the rows of the second input in each group */
    uint32_t depth;   /* values in a row */
    uint32_t shift;
} cw_product_shape;

/* For each group, every row of a with every row of b: their dot product / 2^shift, saturated to 16 bits. */
CW_INLINE void cw_products(int32_t *out, const int32_t *a, const int32_t *b, const cw_product_shape *shape)
{
    CW_ROLLED
    for (uint32_t row = 0u; row < (shape->groups * shape->rows); row++) {
        const uint32_t group = row / shape->rows;
        const int32_t *left = &a[row * shape->depth];
        CW_ROLLED
        for (uint32_t column = 0u; column < shape->columns; column++) {
            const int32_t *right = &b[((group * shape->columns) + column) * shape->depth];
            int64_t sum = 0;
            CW_UNROLL
            for (uint32_t i = 0u; i < shape->depth; i++) {
                sum += (int64_t)left[i] * right[i];
            }
            sum = cw_shift64(sum, shape->shift);
            out[(row * shape->columns) + column] = cw_clamp64(sum, -INT16_MAX, INT16_MAX);
        }
    }
}

typedef struct {
    uint32_t groups;
    uint32_t size;   /* values in a group */
    int64_t epsilon; /* in the format of the squared deviations times size^2 */
} cw_normalisation;

/* Replaces each group by its deviations from its mean, over the root of their squares plus epsilon, in Q15. */
CW_INLINE void cw_normalise(int32_t *values, const cw_normalisation *normalisation)
{
    const uint32_t size = normalisation->size;

    CW_ROLLED
    for (uint32_t group = 0u; group < normalisation->groups; group++) {
        int32_t *x = &values[group * size];
        int32_t sum = 0;
        int64_t squares = normalisation->epsilon;

        CW_ROLLED
        for (uint32_t i = 0u; i < size; i++) {
            sum += x[i];
        }
        CW_ROLLED
        for (uint32_t i = 0u; i < size; i++) {
            x[i] = (x[i] * (int32_t)size) - sum;
            squares += (int64_t)x[i] * x[i];
        }
        cw_divide(x, size, cw_sqrt((uint64_t)squares), 15u, INT16_MAX);
    }
}

typedef struct {
    uint32_t groups;
    uint32_t size;     /* scores in a group */
    uint32_t fraction; /* a score that is higher by 2^fraction has twice the odds */
} cw_score_groups;

/* Replaces each group of scores by its softmax, in Q15. */
CW_INLINE void cw_softmax(int32_t *values, const cw_score_groups *scores)
{
    CW_ROLLED
    for (uint32_t group = 0u; group < scores->groups; group++) {
        int32_t *x = &values[group * scores->size];
        const int32_t top = x[cw_highest(x, scores->size)];
        int32_t total = 0;

        CW_ROLLED
        for (uint32_t i = 0u; i < scores->size; i++) {
            x[i] = cw_odds(top - x[i], scores->fraction);
            total += x[i];
        }
        cw_divide(x, scores->size, total, 15u, INT16_MAX);
    }
}

#endif
