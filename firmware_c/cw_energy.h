/* The energy of a window about the mean of the whole record, from the moments of both.
 *
 * Formats: the mean is rounded to `fraction` bits after the point. The energy about that mean is exact, and has twice
 * as many. The result is that or its root, divided by 2^shift and saturated.
 */
#ifndef CW_ENERGY_H
#define CW_ENERGY_H

#include "cw_moments.h"
#include "cw_sqrt.h"

typedef struct {
    int64_t reciprocal; /* of the record's length, in Q46 */
    int32_t length;     /* of the window */
    uint32_t fraction;
    uint32_t shift;
    int32_t root;       /* the energy's square root is wanted */
} cw_energy_form;

CW_INLINE int32_t cw_energy(const int64_t *record, const int64_t *window, const cw_energy_form *form)
{
    const uint32_t one = (uint32_t)1u << form->fraction;
    const int64_t mean = cw_shift64(record[CW_SUM] * form->reciprocal, 46u - form->fraction);
    const int64_t squares = window[CW_SQUARES] * (int64_t)one * (int64_t)one;
    int64_t energy = squares + (mean * ((mean * form->length) - (window[CW_SUM] * 2 * (int64_t)one)));

    /* It is never negative, but an analyser cannot see that. */
    energy = (energy < 0) ? 0 : energy;
    if (form->root != 0) {
        energy = cw_sqrt((uint64_t)energy);
    }
    return cw_clamp64(cw_shift64(energy, form->shift), 0, INT32_MAX);
}

#endif
