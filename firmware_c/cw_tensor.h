/* What attention needs beside dense layers: products of activations, normalisation and softmax.
 *
 * Formats: activations are int32_t words in scales that the generator chose from data. Each kernel says what it gives.
 */
#ifndef CW_TENSOR_H
#define CW_TENSOR_H

#include "cw_decide.h"
#include "cw_ratio.h"
#include "cw_sqrt.h"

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
