/* Keeps the samples, for features that need the whole record, and cuts it into tapered pieces for an FFT. */
#ifndef CW_STORE_H
#define CW_STORE_H

#include "cw_arith.h"

CW_INLINE void cw_store_frame(int32_t *out, const int16_t *frame, uint32_t count)
{
    CW_UNROLL
    for (uint32_t i = 0u; i < count; i++) {
        out[i] = frame[i];
    }
}

/* Twice the central difference, which is one-sided at either end. */
CW_INLINE void cw_difference(int32_t *out, const int32_t *x, uint32_t count)
{
    out[0] = 2 * (x[1] - x[0]);
    CW_ROLLED
    for (uint32_t i = 1u; i < (count - 1u); i++) {
        out[i] = x[i + 1u] - x[i - 1u];
    }
    out[count - 1u] = 2 * (x[count - 1u] - x[count - 2u]);
}

/* A table entry is a weight * 2^16 + the sample that it multiplies, in the order that the FFT wants. */
CW_INLINE void cw_taper(int32_t *out, const int32_t *record, const int32_t *table, uint32_t length,
                        uint32_t pieces, uint32_t hop)
{
    CW_ROLLED
    for (uint32_t piece = 0u; piece < pieces; piece++) {
        const int32_t *from = &record[piece * hop];
        int32_t *to = &out[piece * length];
        CW_ROLLED
        for (uint32_t i = 0u; i < length; i++) {
            to[i] = from[(uint32_t)table[i] & 0xFFFFu] * (table[i] >> 16);
        }
    }
}

#endif
