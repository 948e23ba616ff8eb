/* The products of two vectors, element by element, divided by 2^shift. */
#ifndef CW_MULTIPLY_H
#define CW_MULTIPLY_H

#include "cw_arith.h"

CW_INLINE void cw_multiply(int32_t *out, const int32_t *a, const int32_t *b, uint32_t count, uint32_t shift)
{
    CW_ROLLED
    for (uint32_t i = 0u; i < count; i++) {
        out[i] = (int32_t)cw_shift64((int64_t)a[i] * b[i], shift);
    }
}

#endif
