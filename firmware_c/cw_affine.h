/* A dense layer: a matrix times a vector, plus a bias, summed exactly.
 *
 * Each row's sum is divided by a power of two and saturated to [low, high]; a low of 0 makes that a ReLU. It may then
 * go through a table, such as that of tanh.
 *
 * Formats: with weights of 8 or 16 bits, the inputs are int16_t. A vector of them is padded with zeros to a multiple
 * of four, as each row of weights is, and starts at a multiple of four bytes.
 */
#ifndef CW_AFFINE_H
#define CW_AFFINE_H

#include <stdbool.h>

#include "cw_lookup.h"
#include "cw_quad.h"
#include "cw_target.h"

#define CW_MOST_AT_ONCE 6u         /* sums that fit the registers of a Cortex-M beside their operands */
#define CW_FEWEST_LOOPED_BLOCKS 7u /* fewer are written out: a loop has no register for its end */

typedef struct {
    const int8_t *weights8;      /* `weight_bits` says which of the three holds the weights */
    const int16_t *weights16;
    const int32_t *weights32;
    const int32_t *bias32;       /* `sum_bits` says which of the two holds the bias, with the half that rounds */
    const int64_t *bias64;
    const uint8_t *shifts;       /* for each row, or null if all have `shift` */
    const cw_lookup *activation; /* or null */
    uint32_t weight_bits;
    uint32_t sum_bits;
    uint32_t rows;
    uint32_t columns;
    uint32_t block;              /* rows whose weights alternate, four at a time, so that they are summed at once */
    uint32_t shift;
    int32_t low;
    int32_t high;
    int32_t has_narrow_quotients; /* of 64-bit sums: every shift is 1 to 31, and every quotient fits 32 bits */
} cw_affine;

CW_INLINE uint32_t cw_padded(uint32_t count)
{
    return (count + 3u) & ~3u;
}

/* Zeroes the padding of a vector of `count` values. */
CW_INLINE void cw_pad_vector(int16_t *values, uint32_t count)
{
    cw_fill16(&values[count], cw_padded(count) - count, 0);
}

CW_INLINE cw_sum cw_affine_start(const cw_affine *layer, uint32_t row)
{
    cw_sum sum = {.narrow = 0, .wide = 0};

    if (layer->sum_bits == 32u) {
        sum.narrow = layer->bias32[row];
    } else {
        sum.wide = layer->bias64[row];
    }
    return sum;
}

CW_INLINE cw_weights cw_affine_weights(const cw_affine *layer)
{
    const cw_weights weights = {.bytes = layer->weights8, .halves = layer->weights16};

    return weights;
}

/* The weights `count` places further on. */
CW_INLINE cw_weights cw_later_weights(cw_weights weights, uint32_t count, const cw_affine *layer)
{
    const int8_t *bytes = weights.bytes;
    const int16_t *halves = weights.halves;

    if (layer->weight_bits == 8u) {
        bytes = &bytes[count];
        CW_OPAQUE(bytes);
    } else {
        halves = &halves[count];
        CW_OPAQUE(halves);
    }
    const cw_weights later = {.bytes = bytes, .halves = halves};
    return later;
}

/* The passes of a loop over the columns. The columns that are left over come after the loop. */
CW_INLINE uint32_t cw_affine_passes(const cw_affine *layer)
{
    const uint32_t passes = cw_padded(layer->columns) / CW_COLUMNS_A_PASS;

    return (passes > 1u) ? passes : 0u;
}

CW_INLINE uint32_t cw_columns_left_over(const cw_affine *layer)
{
    return cw_padded(layer->columns) - (cw_affine_passes(layer) * CW_COLUMNS_A_PASS);
}

CW_INLINE cw_quad cw_affine_quad(const cw_affine *layer, cw_weights weights, uint32_t at)
{
    const int8_t *bytes = weights.bytes;
    const int16_t *halves = weights.halves;

    return (layer->weight_bits == 8u) ? cw_quad_of_bytes(&bytes[at]) : cw_quad_of_halves(&halves[at], 1);
}

CW_INLINE void cw_affine_add(cw_sum *sum, cw_quad values, cw_quad weights, const cw_affine *layer)
{
    if (layer->sum_bits == 32u) {
        sum->narrow = cw_add_products32(sum->narrow, values, weights);
    } else {
        sum->wide = cw_add_products64(sum->wide, values, weights, layer->weight_bits);
    }
}

CW_INLINE uint32_t cw_affine_shift(const cw_affine *layer, uint32_t row)
{
    return (layer->shifts != CW_NULL) ? layer->shifts[row] : layer->shift;
}

CW_INLINE int32_t cw_affine_output(cw_sum sum, uint32_t shift, const cw_affine *layer)
{
    int32_t output;

    if (layer->sum_bits == 32u) {
        output = cw_clamp32(sum.narrow >> shift, layer->low, layer->high);
    } else if (layer->has_narrow_quotients != 0) {
        /* The shift in two halves, which is quicker than one of 64 bits by any amount. */
        const int32_t upper = (int32_t)(sum.wide >> 32);
        const uint32_t unit = (uint32_t)1u << (32u - shift);
        const uint32_t bits = ((uint32_t)upper * unit) | ((uint32_t)sum.wide >> shift);
        output = cw_clamp32((int32_t)bits, layer->low, layer->high);
    } else {
        output = cw_clamp64(sum.wide >> shift, layer->low, layer->high);
    }
    if (layer->activation != CW_NULL) {
        output = cw_lookup16_one(output, layer->activation->knots16, layer->activation);
    }
    return output;
}

/* Rows that are summed at once, so that each input is loaded once for all of them. */
typedef struct {
    uint32_t first;
    uint32_t count;
    uint32_t block; /* the rows in their block */
} cw_rows;

/* Adds the products of some columns to each row's sum, and gives the weights of the columns after them. */
CW_INLINE cw_weights cw_add_columns(cw_sum *sums, const int16_t *in, cw_weights weights, uint32_t columns, cw_rows rows,
                                    const cw_affine *layer)
{
    const int8_t *bytes = weights.bytes;
    const uint32_t in_twos = (layer->weight_bits == 8u) ? (rows.count - (rows.count % 2u)) : 0u;

    CW_UNROLL_ALL
    for (uint32_t column = 0u; column < columns; column += 4u) {
        cw_quad quad;
        quad = cw_quad_of_halves(&in[column], 1);
        const uint32_t at = column * rows.block;
        CW_UNROLL_ALL
        for (uint32_t row = 0u; row < in_twos; row += 2u) {
            cw_quad two[2];
            cw_quads_of_bytes(two, &bytes[at + (4u * row)]);
            cw_affine_add(&sums[row], quad, two[0], layer);
            cw_affine_add(&sums[row + 1u], quad, two[1], layer);
        }
        CW_UNROLL_ALL
        for (uint32_t row = in_twos; row < rows.count; row++) {
            cw_affine_add(&sums[row], quad, cw_affine_quad(layer, weights, at + (4u * row)), layer);
        }
    }
    return cw_later_weights(weights, columns * rows.block, layer);
}

#if CW_DSP
/* The same for weights of 16 bits and an even block. One instruction loads those of two rows, and steps past them. */
CW_INLINE cw_weights cw_add_columns_in_twos(cw_sum *sums, const int16_t *in, cw_weights weights, uint32_t columns,
                                            cw_rows rows, const cw_affine *layer)
{
    cw_weights later = weights;

    CW_UNROLL_ALL
    for (uint32_t column = 0u; column < columns; column += 4u) {
        const cw_quad quad = cw_quad_of_halves(&in[column], 1);
        CW_UNROLL_ALL
        for (uint32_t row = 0u; row < rows.count; row += 2u) {
            cw_quad two[2];
            later.halves = cw_quads_of_halves(two, later.halves);
            cw_affine_add(&sums[row], quad, two[0], layer);
            cw_affine_add(&sums[row + 1u], quad, two[1], layer);
        }
    }
    return later;
}
#endif

/* Whichever of them is the quickest. */
CW_INLINE cw_weights cw_dense_columns(cw_sum *sums, const int16_t *in, cw_weights weights, uint32_t columns,
                                      cw_rows rows, const cw_affine *layer)
{
    cw_weights later;

#if CW_DSP
    if ((layer->weight_bits == 16u) && ((rows.count % 2u) == 0u)) {
        later = cw_add_columns_in_twos(sums, in, weights, columns, rows, layer);
    } else
#endif
    {
        later = cw_add_columns(sums, in, weights, columns, rows, layer);
    }
    return later;
}

/* `first_weights` are those of the first of the rows. It gives those that lie a whole block further on. */
CW_INLINE cw_weights cw_dense_rows(cw_target out, const int16_t *in, cw_weights first_weights, cw_rows rows,
                                   const cw_affine *layer)
{
    const int16_t *values = in;
    cw_weights weights = first_weights;
    cw_sum sums[CW_MOST_AT_ONCE];

    CW_OPAQUE(values);
    CW_UNROLL_ALL
    for (uint32_t row = 0u; row < rows.count; row++) {
        sums[row] = cw_affine_start(layer, rows.first + row);
    }
    CW_ROLLED
    for (uint32_t pass = 0u; pass < cw_affine_passes(layer); pass++) {
        weights = cw_dense_columns(sums, values, weights, CW_COLUMNS_A_PASS, rows, layer);
        values = &values[CW_COLUMNS_A_PASS];
        CW_OPAQUE(values);
    }
    weights = cw_dense_columns(sums, values, weights, cw_columns_left_over(layer), rows, layer);
    CW_UNROLL_ALL
    for (uint32_t row = 0u; row < rows.count; row++) {
        const uint32_t shift = cw_affine_shift(layer, rows.first + row);
        cw_put(out, rows.first + row, cw_affine_output(sums[row], shift, layer));
    }
    return weights;
}

/* A whole block of rows. It gives the weights of the next one. */
CW_INLINE cw_weights cw_dense_block(cw_target out, const int16_t *in, cw_weights weights, cw_rows rows,
                                    const cw_affine *layer)
{
#if CW_THUMB1
    /* An M0 has registers for only one row. */
    CW_ROLLED
    for (uint32_t done = 0u; done < rows.count; done++) {
        const cw_rows row = {.first = rows.first + done, .count = 1u, .block = rows.block};
        (void)cw_dense_rows(out, in, cw_later_weights(weights, 4u * done, layer), row, layer);
    }
    return cw_later_weights(weights, rows.block * cw_padded(layer->columns), layer);
#else
    return cw_dense_rows(out, in, weights, rows, layer);
#endif
}

#if CW_DSP
/* The usual layer: blocks of four rows, weights of 16 bits, sums of 32 with one shift, and columns for one pass. */
CW_INLINE bool cw_is_usual_layer(const cw_affine *layer)
{
    const bool has_usual_words = (layer->weight_bits == 16u) && (layer->sum_bits == 32u) && (layer->shifts == CW_NULL);

    return has_usual_words && (layer->block == 4u) && (layer->rows >= 8u) && (cw_affine_passes(layer) == 0u);
}

/* Where the next block of such a layer lies. These just fit the registers beside its sums and their operands. */
typedef struct {
    const int32_t *bias;
    const int16_t *weights;
    cw_target target;
} cw_next_block;

CW_INLINE void cw_usual_block(cw_next_block *next, const int16_t *in, const cw_affine *layer)
{
    int32_t sums[4];

    next->bias = cw_load_four_words(sums, next->bias);
    CW_UNROLL_ALL
    for (uint32_t column = 0u; column < layer->columns; column += 4u) {
        const cw_quad quad = cw_quad_of_halves(&in[column], 1);
        CW_UNROLL_ALL
        for (uint32_t row = 0u; row < 4u; row += 2u) {
            int32_t pairs[4];
            next->weights = cw_load_four(pairs, next->weights);
            CW_UNROLL_ALL
            for (uint32_t i = 0u; i < 4u; i++) {
                sums[row + (i / 2u)] = cw_smlad_in_place(quad.pairs[i % 2u], pairs[i], sums[row + (i / 2u)]);
            }
        }
    }
    CW_UNROLL_ALL
    for (uint32_t row = 0u; row < 4u; row++) {
        const cw_sum sum = {.narrow = sums[row], .wide = 0};
        cw_put(next->target, row, cw_affine_output(sum, layer->shift, layer));
    }
    next->target = cw_skip(next->target, 4u);
}

/* The whole blocks of such a layer. It gives the weights that follow. */
CW_INLINE const int16_t *cw_usual_blocks(cw_target out, const int16_t *in, const cw_affine *layer)
{
    const uint32_t blocks = layer->rows / 4u;
    const int16_t *values = in;
    cw_next_block next = {.bias = layer->bias32, .weights = layer->weights16, .target = out};

    if (blocks < CW_FEWEST_LOOPED_BLOCKS) {
        CW_UNROLL_FEW
        for (uint32_t block = 0u; block < blocks; block++) {
            cw_usual_block(&next, values, layer);
        }
    } else {
        const int32_t *volatile end = &layer->bias32[4u * blocks]; /* on the stack */

        CW_OPAQUE(values);
        CW_ROLLED
        do {
            cw_usual_block(&next, values, layer);
            CW_OPAQUE(next.target.narrow);
        } while (next.bias != end);
    }
    return next.weights;
}
#endif

/* Weights of 8 or 16 bits. The last block has whatever rows are left over. */
CW_INLINE void cw_dense(cw_target out, const int16_t *in, const cw_affine *layer)
{
    const uint32_t left_over = layer->rows % layer->block;
    const uint32_t in_whole_blocks = layer->rows - left_over;
    cw_weights weights = cw_later_weights(cw_affine_weights(layer), 0u, layer);

#if CW_DSP
    if (cw_is_usual_layer(layer)) {
        weights.halves = cw_usual_blocks(out, in, layer);
    } else
#endif
    {
        CW_ROLLED
        for (uint32_t first = 0u; first < in_whole_blocks; first += layer->block) {
            const cw_rows rows = {.first = first, .count = layer->block, .block = layer->block};
            weights = cw_dense_block(out, in, weights, rows, layer);
        }
    }
    if (left_over != 0u) {
        const cw_rows rows = {.first = in_whole_blocks, .count = left_over, .block = left_over};
        (void)cw_dense_block(out, in, weights, rows, layer);
    }
}

/* Inputs and weights of 32 bits, with no padding and no blocks. */
CW_INLINE void cw_dense32(int32_t *out, const int32_t *in, const cw_affine *layer)
{
    CW_ROLLED
    for (uint32_t row = 0u; row < layer->rows; row++) {
        const int32_t *weights = &layer->weights32[row * layer->columns];
        cw_sum sum = cw_affine_start(layer, row);
        for (uint32_t i = 0u; i < layer->columns; i++) {
            sum.wide += (int64_t)in[i] * weights[i];
        }
        out[row] = cw_affine_output(sum, cw_affine_shift(layer, row), layer);
    }
}

#endif
