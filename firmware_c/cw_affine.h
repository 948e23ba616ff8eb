/* A matrix times a vector, plus a bias, summed exactly in 64 bits. Each row is then divided by its own
 * power of two and saturated to [low, high]; a low of 0 makes that a ReLU. The bias holds the half that rounds.
 */
#ifndef CW_AFFINE_H
#define CW_AFFINE_H

#include "cw_arith.h"

typedef struct {
    const int64_t *bias;
    const uint8_t *shifts;
    uint32_t rows;
    uint32_t columns;
    int32_t low;
    int32_t high;
    int32_t narrow; /* every shift is 1 to 31, and every quotient fits 32 bits */
} cw_affine;

CW_INLINE int32_t cw_affine_output(int64_t sum, const cw_affine *layer, uint32_t row)
{
    const uint32_t shift = layer->shifts[row];
    int32_t output;

    if (layer->narrow != 0) {
        const int32_t upper = (int32_t)(sum >> 32);
        const uint32_t unit = (uint32_t)1u << (32u - shift);
        const uint32_t bits = ((uint32_t)upper * unit) | ((uint32_t)sum >> shift);
        output = cw_clamp32((int32_t)bits, layer->low, layer->high);
    } else {
        output = cw_clamp64(sum >> shift, layer->low, layer->high);
    }
    return output;
}

/* Narrows values that fit 16 bits, and pads them with a zero to an even count. */
CW_INLINE void cw_pack(int16_t *packed, const int32_t *in, uint32_t count)
{
    for (uint32_t i = 0u; i < count; i++) {
        packed[i] = (int16_t)in[i];
    }
    if ((count % 2u) != 0u) {
        packed[count] = 0;
    }
}

/* count is even, and both vectors are aligned to four bytes. */
CW_INLINE int64_t cw_dot16(int64_t start, const int16_t *x, const int16_t *weights, uint32_t count)
{
    int64_t sum = start;

#if CW_DSP
    CW_UNROLL
    for (uint32_t i = 0u; (i + 1u) < (count / 2u); i += 2u) {
        int32_t a = ((const cw_pair *)x)[i];
        int32_t b = ((const cw_pair *)x)[i + 1u];
        int32_t u = ((const cw_pair *)weights)[i];
        int32_t v = ((const cw_pair *)weights)[i + 1u];
        CW_TOGETHER(u, v);
        sum = cw_smlald(b, v, cw_smlald(a, u, sum));
    }
    if ((count % 4u) != 0u) {
        sum = cw_smlald(((const cw_pair *)x)[(count / 2u) - 1u], ((const cw_pair *)weights)[(count / 2u) - 1u], sum);
    }
#else
    /* Weights are never -32768, so two products fit 32 bits. */
    CW_UNROLL
    for (uint32_t i = 0u; i < count; i += 2u) {
        const int32_t products = ((int32_t)x[i] * weights[i]) + ((int32_t)x[i + 1u] * weights[i + 1u]);
        sum += products;
    }
#endif
    return sum;
}

/* 16-bit weights on inputs that fit 16 bits. Rows are padded to an even length, as is `packed`. */
CW_INLINE void cw_affine16(int32_t *out, const int32_t *in, int16_t *packed, const int16_t *weights,
                           const cw_affine *layer)
{
    const uint32_t width = layer->columns + (layer->columns % 2u);

    cw_pack(packed, in, layer->columns);
    CW_ROLLED
    for (uint32_t row = 0u; row < layer->rows; row++) {
        const int16_t *own = &weights[row * width];
        CW_OPAQUE(own);
        const int64_t sum = cw_dot16(layer->bias[row], packed, own, width);
        out[row] = cw_affine_output(sum, layer, row);
    }
}

CW_INLINE void cw_affine32(int32_t *out, const int32_t *in, const int32_t *weights, const cw_affine *layer)
{
    CW_ROLLED
    for (uint32_t row = 0u; row < layer->rows; row++) {
        const int32_t *row_weights = &weights[row * layer->columns];
        int64_t sum = layer->bias[row];
        for (uint32_t i = 0u; i < layer->columns; i++) {
            sum += (int64_t)in[i] * row_weights[i];
        }
        out[row] = cw_affine_output(sum, layer, row);
    }
}

#endif
