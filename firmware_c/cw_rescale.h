/* Picks values and gives each its own offset and scale, saturating at the ends of the new range. */
#ifndef CW_RESCALE_H
#define CW_RESCALE_H

#include "cw_arith.h"

/* A row of the table is: column, lowest input, highest input, centre, multiplier, shift. Inputs are clamped
 * first, so that (input - centre) fits 32 bits and the result needs no second clamp. narrow says that the product does too.
 */
CW_INLINE void cw_rescale(int32_t *out, const int32_t *in, const int32_t *rows, uint32_t count, int32_t narrow)
{
    CW_ROLLED
    for (uint32_t i = 0u; i < count; i++) {
        const int32_t *row = &rows[6u * i];
        const int32_t centred = cw_clamp32(in[row[0]], row[1], row[2]) - row[3];
        out[i] = (narrow != 0) ? cw_shift32(centred * row[4], (uint32_t)row[5])
                               : (int32_t)cw_shift64((int64_t)centred * row[4], (uint32_t)row[5]);
    }
}

#endif
