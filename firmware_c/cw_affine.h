/* A dense layer: a matrix times a vector, plus a bias. Each row is then divided by its own power of two, and saturated.
 *
 * Formats: weights have 8 or 16 bits for inputs that fit 16, and else 32. Sums are exact in 64 bits. Inputs in Qm and
 * weights in Qn give outputs in Q(m + n - shift).
 */
#ifndef CW_AFFINE_H
#define CW_AFFINE_H

#include "cw_arith.h"

typedef struct {
    const int8_t *weights8; /* a row for each output; one of the three is not null */
    const int16_t *weights16;
    const int32_t *weights32;
    const int64_t *bias;    /* in the format of the sums; holds the half that rounds */
    const uint8_t *shifts;  /* one for each row */
    uint32_t rows;          /* outputs */
    uint32_t columns;       /* inputs */
    int32_t low;            /* the lowest output; 0 makes the layer a ReLU */
    int32_t high;           /* the highest output */
    int32_t narrow;         /* every shift is 1 to 31, and every quotient fits 32 bits */
} cw_affine;

/* A row's sum / 2^shift, saturated. */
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

/* Packed vectors, and rows of 8 or 16 bits, are padded with zeros to a multiple of four. */
CW_INLINE uint32_t cw_padded(uint32_t count)
{
    return (count + 3u) & ~3u;
}

CW_INLINE void cw_pack_ends(volatile int16_t *packed, uint32_t count)
{
    for (uint32_t i = count; i < cw_padded(count); i++) {
        packed[i] = 0;
    }
}

/* Narrows values that fit 16 bits. */
CW_INLINE void cw_narrow(int16_t *packed, const int32_t *in, uint32_t count)
{
    for (uint32_t i = 0u; i < count; i++) {
        packed[i] = (int16_t)in[i];
    }
    cw_pack_ends(packed, count);
}

/* Each four weights lie in the order 0, 2, 1, 3, in which one instruction widens two that belong together. */
CW_INLINE int64_t cw_dot8(int64_t start, const int16_t *x, const int8_t *weights, uint32_t count)
{
    int64_t sum = start;

    CW_UNROLL
    for (uint32_t i = 0u; i < count; i += 4u) {
#if CW_DSP
        int32_t a = ((const cw_pair *)x)[i / 2u];
        int32_t b = ((const cw_pair *)x)[(i / 2u) + 1u];
        const int32_t four = ((const cw_pair *)weights)[i / 4u];
        CW_TOGETHER(a, b);
        sum = cw_smlald(b, cw_later_bytes(four), cw_smlald(a, cw_earlier_bytes(four), sum));
#else
        const int32_t first = ((int32_t)x[i] * weights[i]) + ((int32_t)x[i + 1u] * weights[i + 2u]);
        const int32_t second = ((int32_t)x[i + 2u] * weights[i + 1u]) + ((int32_t)x[i + 3u] * weights[i + 3u]);
        const int32_t products = first + second;
        sum += products;
#endif
    }
    return sum;
}

/* Both vectors are aligned to four bytes. */
CW_INLINE int64_t cw_dot16(int64_t start, const int16_t *x, const int16_t *weights, uint32_t count)
{
    int64_t sum = start;

#if CW_DSP
    CW_UNROLL
    for (uint32_t i = 0u; i < (count / 2u); i += 2u) {
        int32_t a = ((const cw_pair *)x)[i];
        int32_t b = ((const cw_pair *)x)[i + 1u];
        int32_t u = ((const cw_pair *)weights)[i];
        int32_t v = ((const cw_pair *)weights)[i + 1u];
        CW_TOGETHER(u, v);
        if (count > 12u) { /* fewer stay in registers from row to row */
            CW_TOGETHER(a, b);
        }
        sum = cw_smlald(b, v, cw_smlald(a, u, sum));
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

/* `count` rows from `first` on, for an input that is packed. */
CW_INLINE void cw_affine_rows(int32_t *out, const int16_t *packed, const cw_affine *layer, uint32_t first,
                              uint32_t count)
{
    const uint32_t width = cw_padded(layer->columns);

    CW_ROLLED
    for (uint32_t row = first; row < (first + count); row++) {
        const int16_t *x = packed;
        int64_t sum;
        if (width > 12u) {
            CW_OPAQUE(x);
        }
        if (layer->weights8 != CW_NULL) {
            const int8_t *weights = &layer->weights8[row * width];
            CW_OPAQUE(weights);
            sum = cw_dot8(layer->bias[row], x, weights, width);
        } else {
            const int16_t *weights = &layer->weights16[row * width];
            CW_OPAQUE(weights);
            sum = cw_dot16(layer->bias[row], x, weights, width);
        }
        out[row] = cw_affine_output(sum, layer, row);
    }
}

/* Weights of 8 or 16 bits on inputs that fit 16. */
CW_INLINE void cw_affine16(int32_t *out, const int32_t *in, int16_t *packed, const cw_affine *layer)
{
    cw_narrow(packed, in, layer->columns);
    cw_affine_rows(out, packed, layer, 0u, layer->rows);
}

/* Weights and inputs of 32 bits. */
CW_INLINE void cw_affine32(int32_t *out, const int32_t *in, const cw_affine *layer)
{
    CW_ROLLED
    for (uint32_t row = 0u; row < layer->rows; row++) {
        const int32_t *weights = &layer->weights32[row * layer->columns];
        int64_t sum = layer->bias[row];
        for (uint32_t i = 0u; i < layer->columns; i++) {
            sum += (int64_t)in[i] * weights[i];
        }
        out[row] = cw_affine_output(sum, layer, row);
    }
}

#endif
