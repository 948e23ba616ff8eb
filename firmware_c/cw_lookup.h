/* Any smooth function, by linear interpolation in a table whose knots are 2^shift apart.
 *
 * Formats: inputs are int32_t, and are clamped to the table. Outputs have the format of the knots.
 */
#ifndef CW_LOOKUP_H
#define CW_LOOKUP_H

#include "cw_arith.h"

typedef struct {
    const int16_t *knots16; /* one of the two is not null; the last knot is stored twice */
    const int32_t *knots32;
    uint32_t count;         /* of inputs */
    int32_t first;          /* the input at the first knot */
    int32_t last;           /* higher inputs give the same as this one */
    int32_t needs_clamp;    /* an input can lie outside those two */
    uint32_t shift;
    uint32_t stride;        /* from one input's table to the next one's, or 0 where all share one */
    uint32_t halving;       /* if not 0, the table repeats every 2^halving inputs, at half the height */
} cw_lookup;

/* How far a value lies above the first knot. */
CW_INLINE uint32_t cw_lookup_place(int32_t value, const cw_lookup *lookup)
{
    const int32_t clamped = (lookup->needs_clamp != 0) ? cw_clamp32(value, lookup->first, lookup->last) : value;
    const int64_t place = (int64_t)clamped - lookup->first;

    return (uint32_t)place;
}

CW_INLINE uint32_t cw_low_bits(uint32_t value, uint32_t bits)
{
    return value & (((uint32_t)1u << bits) - 1u);
}

/* The number of the knot at or below a place. */
CW_INLINE uint32_t cw_lookup_knot(uint32_t place, const cw_lookup *lookup)
{
    const uint32_t in_table = (lookup->halving != 0u) ? cw_low_bits(place, lookup->halving) : place;

    return in_table >> lookup->shift;
}

CW_INLINE int32_t cw_lookup_halved(int32_t value, uint32_t place, const cw_lookup *lookup)
{
    return (lookup->halving != 0u) ? cw_shift32(value, place >> lookup->halving) : value;
}

/* The value `fraction` / 2^shift of the way from a knot to the next. Their difference times 2^shift fits 32 bits. */
CW_INLINE int32_t cw_interpolate16(const int16_t *knot, uint32_t fraction, uint32_t shift)
{
    int32_t value;

#if CW_DSP
    if (shift <= 15u) {
        /* Subtracting the fall is adding the rise, if a half rounds the other way. */
        const int32_t under_half = (int32_t)((((uint32_t)1u << shift) - 1u) / 2u);
        const int32_t knots = *(const cw_unaligned_pair *)knot;
        value = cw_earlier_half(knots) - (cw_add_fall(under_half, knots, fraction) >> shift);
    } else
#endif
    {
        value = knot[0] + cw_shift32(((int32_t)knot[1] - knot[0]) * (int32_t)fraction, shift);
    }
    return value;
}

CW_INLINE int32_t cw_lookup16_one(int32_t value, const int16_t *table, const cw_lookup *lookup)
{
    const uint32_t place = cw_lookup_place(value, lookup);
    const int16_t *knot = &table[cw_lookup_knot(place, lookup)];

#if CW_DSP
    if ((lookup->needs_clamp == 0) && (lookup->halving == 0u) && (lookup->first < 0) && (lookup->last > 0) &&
        (cw_low_bits((uint32_t)lookup->first, lookup->shift) == 0u)) {
        /* Counting from the knot at 0 saves an addition. */
        const int16_t *at_zero = &table[-(lookup->first >> lookup->shift)];
        CW_OWN_REGISTER(at_zero);
        knot = &at_zero[value >> lookup->shift];
    }
#endif
    return cw_lookup_halved(cw_interpolate16(knot, cw_low_bits(place, lookup->shift), lookup->shift), place, lookup);
}

/* Replaces each value by the function's, from 16-bit knots. */
CW_INLINE void cw_lookup16(int32_t *values, const cw_lookup *lookup)
{
    CW_ROLLED
    for (uint32_t i = 0u; i < lookup->count; i++) {
        values[i] = cw_lookup16_one(values[i], &lookup->knots16[i * lookup->stride], lookup);
    }
}

/* The same from 32-bit knots. */
CW_INLINE void cw_lookup32(int32_t *values, const cw_lookup *lookup)
{
    CW_ROLLED
    for (uint32_t i = 0u; i < lookup->count; i++) {
        const uint32_t place = cw_lookup_place(values[i], lookup);
        const int32_t *knot = &lookup->knots32[(i * lookup->stride) + cw_lookup_knot(place, lookup)];
        const int32_t step = knot[1] - knot[0];
        const int64_t rise = (int64_t)step * (int32_t)cw_low_bits(place, lookup->shift);
        values[i] = cw_lookup_halved(knot[0] + (int32_t)cw_shift64(rise, lookup->shift), place, lookup);
    }
}

#endif
