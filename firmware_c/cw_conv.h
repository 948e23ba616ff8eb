/* Convolution: at each place, each group's window is packed and goes through its rows of a dense layer.
 *
 * Formats: inputs fit 16 bits, and weights 8 or 16. Outputs are those of the dense layer, channels innermost.
 */
#ifndef CW_CONV_H
#define CW_CONV_H

#include "cw_affine.h"
#include "cw_window.h"

typedef struct {
    const cw_affine *layer;  /* a row for each output channel */
    const cw_window *window;
    uint32_t groups;         /* each has an equal share of the input channels and of the rows */
} cw_convolution;

/* Copies `channels` channels of the window at one place into 16 bits, with zeros where it overhangs the sequence.
 * The volatile target keeps compilers from calling the C library for the zeros.
 */
CW_INLINE void cw_conv_pack(volatile int16_t *packed, const int32_t *in, const cw_window *window, uint32_t place,
                            uint32_t channels)
{
    CW_ROLLED
    for (uint32_t tap = 0u; tap < window->taps; tap++) {
        const uint32_t step = cw_window_at(window, place, tap);
        const int32_t inside = cw_window_holds(window, step);
        const int32_t *from = &in[(inside != 0) ? (step * window->channels) : 0u];
        CW_UNROLL
        for (uint32_t i = 0u; i < channels; i++) {
            packed[(tap * channels) + i] = (int16_t)(from[i] * inside);
        }
    }
}

/* `packed` has room for one padded row of the layer. */
CW_INLINE void cw_conv(int32_t *out, const int32_t *in, int16_t *packed, const cw_convolution *convolution)
{
    const cw_affine *layer = convolution->layer;
    const cw_window *window = convolution->window;
    const uint32_t group_channels = window->channels / convolution->groups;
    const uint32_t group_rows = layer->rows / convolution->groups;

    cw_pack_ends(packed, layer->columns);
    CW_ROLLED
    for (uint32_t place = 0u; place < window->places; place++) {
        CW_ROLLED
        for (uint32_t group = 0u; group < convolution->groups; group++) {
            cw_conv_pack(packed, &in[group * group_channels], window, place, group_channels);
            cw_affine_rows(&out[place * layer->rows], packed, layer, group * group_rows, group_rows);
        }
    }
}

#endif
