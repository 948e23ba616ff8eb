/* Any smooth function, by linear interpolation in a table whose knots are 2^shift apart.
 *
 * Inputs count from the first knot, and are clamped to the table. The last knot is stored twice.
 */
#ifndef CW_LOOKUP_H
#define CW_LOOKUP_H

#include "cw_arith.h"

typedef struct {
    int32_t first;
    int32_t last;
    int32_t within;   /* no input can lie outside them */
    uint32_t shift;
    uint32_t stride;  /* from one value's table to the next one's, or 0 where all share one */
    uint32_t halving; /* if not 0, the table repeats every 2^halving inputs, at half the height */
} cw_lookup;

CW_INLINE uint32_t cw_lookup_place(int32_t value, const cw_lookup *how)
{
    const int64_t place = (int64_t)((how->within != 0) ? value : cw_clamp32(value, how->first, how->last)) - how->first;

    return (uint32_t)place;
}

CW_INLINE uint32_t cw_low_bits(uint32_t value, uint32_t bits)
{
    return value & (((uint32_t)1u << bits) - 1u);
}

CW_INLINE uint32_t cw_lookup_knot(uint32_t place, const cw_lookup *how)
{
    return ((how->halving != 0u) ? cw_low_bits(place, how->halving) : place) >> how->shift;
}

CW_INLINE int32_t cw_lookup_halved(int32_t value, uint32_t place, const cw_lookup *how)
{
    return (how->halving != 0u) ? cw_shift32(value, place >> how->halving) : value;
}

/* A rise between knots times 2^shift fits 32 bits. */
CW_INLINE int32_t cw_lookup16_one(int32_t value, const int16_t *table, const cw_lookup *how)
{
    const uint32_t place = cw_lookup_place(value, how);
    const int16_t *knot = &table[cw_lookup_knot(place, how)];
    const int32_t rise = ((int32_t)knot[1] - knot[0]) * (int32_t)cw_low_bits(place, how->shift);

    return cw_lookup_halved(knot[0] + cw_shift32(rise, how->shift), place, how);
}

CW_INLINE void cw_lookup16(int32_t *values, uint32_t count, const int16_t *tables, const cw_lookup *how)
{
    CW_ROLLED
    for (uint32_t i = 0u; i < count; i++) {
        values[i] = cw_lookup16_one(values[i], &tables[i * how->stride], how);
    }
}

CW_INLINE void cw_lookup32(int32_t *values, uint32_t count, const int32_t *tables, const cw_lookup *how)
{
    CW_ROLLED
    for (uint32_t i = 0u; i < count; i++) {
        const uint32_t place = cw_lookup_place(values[i], how);
        const int32_t *knot = &tables[(i * how->stride) + cw_lookup_knot(place, how)];
        const int32_t step = knot[1] - knot[0];
        const int64_t rise = (int64_t)step * (int32_t)cw_low_bits(place, how->shift);
        values[i] = cw_lookup_halved(knot[0] + (int32_t)cw_shift64(rise, how->shift), place, how);
    }
}

#endif
