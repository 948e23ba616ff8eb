/* Convolution: at each place, each group's window is packed into 16 bits and goes through its rows of a dense layer. */
#ifndef CW_CONV_H
#define CW_CONV_H

#include "cw_affine.h"
#include "cw_window.h"

/* Values that fit 16 bits. The volatile target keeps compilers from calling the C library for the zeros. */
CW_INLINE void cw_conv_pack(volatile int16_t *packed, const int32_t *in, const cw_window *window, uint32_t place,
                            uint32_t each)
{
    CW_ROLLED
    for (uint32_t tap = 0u; tap < window->taps; tap++) {
        const uint32_t at = cw_window_at(window, place, tap);
        const int32_t inside = cw_window_holds(window, at);
        const int32_t *from = &in[(inside != 0) ? (at * window->channels) : 0u];
        CW_UNROLL
        for (uint32_t i = 0u; i < each; i++) {
            packed[(tap * each) + i] = (int16_t)(from[i] * inside);
        }
    }
}

CW_INLINE void cw_conv(int32_t *out, const int32_t *in, int16_t *packed, const cw_affine *layer,
                       const cw_window *window, uint32_t groups)
{
    const uint32_t each = window->channels / groups;
    const uint32_t rows = layer->rows / groups;

    cw_pack_ends(packed, layer->columns);
    CW_ROLLED
    for (uint32_t place = 0u; place < window->places; place++) {
        CW_ROLLED
        for (uint32_t group = 0u; group < groups; group++) {
            cw_conv_pack(packed, &in[group * each], window, place, each);
            cw_affine_rows(&out[place * layer->rows], packed, layer, group * rows, rows);
        }
    }
}

#endif
