/* Convolution: each window of a line goes through a dense layer. See cw_stream.h and cw_affine.h. */
#ifndef CW_CONV_H
#define CW_CONV_H

#include "cw_affine.h"
#include "cw_stream.h"

typedef struct {
    const cw_affine *layer; /* a row's weights run over the taps, and in each over the channels of its group */
    uint32_t channels;      /* of the input */
    uint32_t taps;
    uint32_t stride;        /* steps from one window to the next */
    uint32_t dilation;      /* steps from one tap to the next */
    uint32_t groups;
    uint32_t at_once;       /* windows for which each weight is loaded once */
} cw_convolution;

/* Vectors that lie a fixed number of values apart. */
typedef struct {
    const int16_t *values;
    uint32_t pitch;
    uint32_t count;
} cw_windows;

/* Adds the products of some columns to each window's sum. `values` are the first window's. */
CW_INLINE void cw_conv_columns(cw_sum *sums, const int16_t *values, cw_windows windows, cw_weights weights,
                               uint32_t columns, const cw_affine *layer)
{
    const uint32_t is_odd = windows.pitch % 2u;
    const int32_t is_aligned = 1 - (int32_t)is_odd;

    CW_UNROLL_ALL
    for (uint32_t column = 0u; column < columns; column += 4u) {
        cw_quad quad;
        quad = cw_affine_quad(layer, weights, column);
        CW_UNROLL_ALL
        for (uint32_t window = 0u; window < windows.count; window++) {
            const int16_t *four = &values[(window * windows.pitch) + column];
            cw_affine_add(&sums[window], cw_quad_of_halves(four, is_aligned), quad, layer);
        }
    }
}

/* One row of the layer on each of the windows. */
CW_INLINE void cw_conv_row(cw_target out, cw_windows windows, const cw_affine *layer, uint32_t row)
{
    cw_weights weights = cw_later_weights(cw_affine_weights(layer), row * cw_padded(layer->columns), layer);
    const int16_t *values = windows.values;
    cw_sum sums[CW_MOST_AT_ONCE];

    CW_OPAQUE(values);
    sums[0] = cw_affine_start(layer, row);
    CW_UNROLL_ALL
    for (uint32_t window = 1u; window < windows.count; window++) {
        sums[window] = sums[0];
    }
    CW_ROLLED
    for (uint32_t pass = 0u; pass < cw_affine_passes(layer); pass++) {
        cw_conv_columns(sums, values, windows, weights, CW_COLUMNS_A_PASS, layer);
        weights = cw_later_weights(weights, CW_COLUMNS_A_PASS, layer);
        values = &values[CW_COLUMNS_A_PASS];
        CW_OPAQUE(values);
    }
    cw_conv_columns(sums, values, windows, weights, cw_columns_left_over(layer), layer);

    const uint32_t shift = cw_affine_shift(layer, row);
    CW_UNROLL_ALL
    for (uint32_t window = 0u; window < windows.count; window++) {
        cw_put(out, (window * layer->rows) + row, cw_affine_output(sums[window], shift, layer));
    }
}

/* With dilation or groups, a window has gaps in the line. This copies one group's part of it, without them. */
CW_INLINE void cw_conv_pack(volatile int16_t *packed, const int16_t *window, const cw_convolution *conv)
{
    const uint32_t group_channels = conv->channels / conv->groups;

    for (uint32_t tap = 0u; tap < conv->taps; tap++) {
        for (uint32_t i = 0u; i < group_channels; i++) {
            packed[(tap * group_channels) + i] = window[(tap * conv->dilation * conv->channels) + i];
        }
    }
}

/* Every row on the `count` windows that start at `line`. */
CW_INLINE void cw_conv_block(cw_target out, const int16_t *line, int16_t *packed, const cw_convolution *conv,
                             uint32_t count)
{
    const cw_affine *layer = conv->layer;
    const uint32_t group_rows = layer->rows / conv->groups;
    const uint32_t pitch = conv->stride * conv->channels;

    CW_ROLLED
    for (uint32_t group = 0u; group < conv->groups; group++) {
        cw_windows windows = {.values = line, .pitch = pitch, .count = count};
        if ((conv->groups > 1u) || (conv->dilation > 1u)) {
            windows.values = packed;
            windows.pitch = cw_padded(layer->columns);
            CW_ROLLED
            for (uint32_t window = 0u; window < count; window++) {
                int16_t *vector = &packed[window * windows.pitch];
                cw_conv_pack(vector, &line[(window * pitch) + (group * (conv->channels / conv->groups))], conv);
                cw_pad_vector(vector, layer->columns);
            }
        }
        CW_ROLLED
        for (uint32_t row = group * group_rows; row < ((group + 1u) * group_rows); row++) {
            cw_conv_row(out, windows, layer, row);
        }
    }
}

/* The outputs of a stretch. `packed` has room for `at_once` vectors, or is null if windows have no gaps. */
CW_INLINE void cw_conv(cw_target out, const int16_t *line, int16_t *packed, cw_stretch stretch,
                       const cw_convolution *conv)
{
    const uint32_t at_once = (CW_THUMB1 != 0) ? 1u : conv->at_once; /* an M0 has no registers for more */
    const uint32_t pitch = conv->stride * conv->channels;
    const int16_t *first = &line[stretch.skipped * pitch];
    uint32_t done = 0u;

    if (at_once > 1u) {
        CW_ROLLED
        for (; (done + at_once) <= stretch.count; done += at_once) {
            cw_conv_block(cw_skip(out, done * conv->layer->rows), &first[done * pitch], packed, conv, at_once);
        }
    }
    CW_ROLLED
    for (; done < stretch.count; done++) {
        cw_conv_block(cw_skip(out, done * conv->layer->rows), &first[done * pitch], packed, conv, 1u);
    }
}

#endif
