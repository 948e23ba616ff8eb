/* Where a layer puts its outputs: in 16-bit words for the next layer of its stage, or in the stage's 32-bit output. */
#ifndef CW_TARGET_H
#define CW_TARGET_H

#include "cw_arith.h"

typedef struct {
    int16_t *narrow;
    int32_t *wide;
    int32_t is_narrow; /* which of the two it is; a constant, so the choice costs nothing */
} cw_target;

CW_INLINE cw_target cw_to16(int16_t *values)
{
    const cw_target target = {.narrow = values, .wide = CW_NULL, .is_narrow = 1};

    return target;
}

CW_INLINE cw_target cw_to32(int32_t *values)
{
    const cw_target target = {.narrow = CW_NULL, .wide = values, .is_narrow = 0};

    return target;
}

/* The same target, `count` values further on. */
CW_INLINE cw_target cw_skip(cw_target target, uint32_t count)
{
    return (target.is_narrow != 0) ? cw_to16(&target.narrow[count]) : cw_to32(&target.wide[count]);
}

/* The value fits the target's words. */
CW_INLINE void cw_put(cw_target target, uint32_t index, int32_t value)
{
    int16_t *narrow = target.narrow;
    int32_t *wide = target.wide;

    if (target.is_narrow != 0) {
        narrow[index] = (int16_t)value;
    } else {
        wide[index] = value;
    }
}

/* Narrows values that fit 16 bits. */
CW_INLINE void cw_narrow(int16_t *narrow, const int32_t *wide, uint32_t count)
{
    for (uint32_t i = 0u; i < count; i++) {
        narrow[i] = (int16_t)wide[i];
    }
}

/* The target is volatile, or compilers would turn the loop into a call to the C library. */
CW_INLINE void cw_fill16(volatile int16_t *values, uint32_t count, int16_t value)
{
    CW_ROLLED
    for (uint32_t i = 0u; i < count; i++) {
        values[i] = value;
    }
}

#endif
