/* The products of two vectors, element by element.
 *
 * Formats: inputs in Qm and Qn give outputs in Q(m + n - shift). The products are exact in 64 bits.
 */
#ifndef CW_MULTIPLY_H
#define CW_MULTIPLY_H

#include "cw_arith.h"

typedef struct {
    uint32_t count;
    uint32_t shift; /* each product is divided by 2^shift */
} cw_multiplication;

CW_INLINE void cw_multiply(int32_t *out, const int32_t *a, const int32_t *b, const cw_multiplication *products)
{
    CW_ROLLED
    for (uint32_t i = 0u; i < products->count; i++) {
        out[i] = (int32_t)cw_shift64((int64_t)a[i] * b[i], products->shift);
    }
}

#endif
