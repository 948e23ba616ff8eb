/* The crank's kinetic energy, from its speed. */
#ifndef CW_KINETIC_H
#define CW_KINETIC_H

#include "cw_arith.h"

#define CW_SQUARE_SHIFT 16u
#define CW_RECIPROCAL_BITS 24u

/* Replaces each speed by its square over 2^16, less the mean of those, and appends the mean. reciprocal is Q24. */
CW_INLINE void cw_kinetic_energy(int32_t *values, uint32_t count, int32_t reciprocal)
{
    int32_t total = 0;

    CW_ROLLED
    for (uint32_t i = 0u; i < count; i++) {
        values[i] = (int32_t)cw_shift64((int64_t)values[i] * values[i], CW_SQUARE_SHIFT);
        total += values[i];
    }
    const int32_t mean = (int32_t)cw_shift64((int64_t)total * reciprocal, CW_RECIPROCAL_BITS);

    CW_ROLLED
    for (uint32_t i = 0u; i < count; i++) {
        values[i] -= mean;
    }
    values[count] = mean;
}

#endif
