/* Keeps the samples, for features that need the whole record, and cuts it into tapered pieces for an FFT.
 *
 * Formats: stored samples are counts in int32_t. Tapered ones are counts in Q15.
 */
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

typedef struct {
    const int32_t *table; /* for each output of a piece: its Q15 weight * 2^16 + the sample that it takes */
    uint32_t length;      /* of a piece */
    uint32_t pieces;
    uint32_t hop;         /* samples from one piece to the next */
} cw_pieces;

CW_INLINE void cw_taper(int32_t *out, const int32_t *record, const cw_pieces *cut)
{
    CW_ROLLED
    for (uint32_t piece = 0u; piece < cut->pieces; piece++) {
        const int32_t *from = &record[piece * cut->hop];
        int32_t *to = &out[piece * cut->length];
        CW_UNROLL
        for (uint32_t i = 0u; i < cut->length; i++) {
            const int32_t entry = cut->table[i];
            to[i] = from[(uint32_t)entry & 0xFFFFu] * (entry >> 16);
        }
    }
}

#endif
