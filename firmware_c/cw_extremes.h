/* The least and the most of a series of values, which lie within +-2^30.
 *
 * On a Cortex-M, to compare and choose takes three instructions a value. A saturating subtraction makes it two: what
 * must not fall below zero is held with INT32_MIN added, so that it saturates just there.
 */
#ifndef CW_EXTREMES_H
#define CW_EXTREMES_H

#include "cw_arith.h"

#if CW_DSP
typedef struct {
    int32_t latest;
    int32_t height; /* of the latest value over the least, plus INT32_MIN */
} cw_running_least;

CW_INLINE cw_running_least cw_least_from(int32_t value)
{
    const cw_running_least least = {.latest = value, .height = INT32_MIN};

    return least;
}

CW_INLINE void cw_least_add(cw_running_least *least, int32_t value)
{
    least->height = cw_qsub(least->height, least->latest - value);
    least->latest = value;
    CW_OPAQUE(least->height); /* keeps the values in order */
}

CW_INLINE int32_t cw_least_value(cw_running_least least)
{
    return least.latest - (least.height - INT32_MIN);
}

typedef struct {
    int32_t lowered; /* the most, plus INT32_MIN */
} cw_running_most;

CW_INLINE cw_running_most cw_most_from_zero(void)
{
    const cw_running_most most = {.lowered = INT32_MIN};

    return most;
}

CW_INLINE void cw_most_add(cw_running_most *most, int32_t value)
{
    most->lowered = cw_qsub(most->lowered, value) + value;
    CW_OPAQUE(most->lowered);
}

CW_INLINE int32_t cw_most_value(cw_running_most most)
{
    return most.lowered - INT32_MIN;
}
#else
typedef int32_t cw_running_least;

CW_INLINE cw_running_least cw_least_from(int32_t value)
{
    return value;
}

CW_INLINE void cw_least_add(cw_running_least *least, int32_t value)
{
    *least = cw_smaller(*least, value);
    CW_OPAQUE(*least); /* keeps the values in order */
}

CW_INLINE int32_t cw_least_value(cw_running_least least)
{
    return least;
}

typedef int32_t cw_running_most;

CW_INLINE cw_running_most cw_most_from_zero(void)
{
    return 0;
}

CW_INLINE void cw_most_add(cw_running_most *most, int32_t value)
{
    *most = cw_larger(*most, value);
    CW_OPAQUE(*most);
}

CW_INLINE int32_t cw_most_value(cw_running_most most)
{
    return most;
}
#endif

#endif
