/* Samples two at a time, and the test of whether one lies at an end of the ADC's range. */
#ifndef CW_PAIRS_H
#define CW_PAIRS_H

#include "cw_arith.h"

/* The samples that lie between the ends of the range. */
typedef struct {
    int32_t lowest;
    uint32_t count;
} cw_rails;

CW_INLINE cw_rails cw_rails_at(int32_t one_end, int32_t other_end)
{
    cw_rails rails;

    rails.lowest = cw_smaller(one_end, other_end) + 1;
    rails.count = (uint32_t)cw_larger(cw_absolute(one_end - other_end) - 1, 0);
    return rails;
}

/* Two neighbouring samples, in one register where the CPU has instructions for that. */
typedef struct {
    int32_t earlier;
    int32_t later;
    int32_t both;       /* only there */
    int32_t bend_start; /* only elsewhere: earlier - 2 * later */
} cw_sample_pair;

#if CW_DSP
CW_INLINE cw_sample_pair cw_sample_pair_of(int32_t both)
{
    const cw_sample_pair pair = {.earlier = cw_earlier_half(both), .later = cw_later_half(both), .both = both};

    return pair;
}
#endif

/* Of two samples that need not be neighbours. */
CW_INLINE cw_sample_pair cw_sample_pair_from(int16_t earlier, int16_t later)
{
#if CW_DSP
    return cw_sample_pair_of(cw_pair_of(earlier, later));
#else
    const cw_sample_pair pair = {.earlier = earlier, .later = later, .bend_start = earlier - (2 * later)};

    return pair;
#endif
}

CW_INLINE cw_sample_pair cw_sample_pair_at(const int16_t *x)
{
#if CW_DSP
    return cw_sample_pair_of(*(const cw_pair *)x);
#else
    return cw_sample_pair_from(x[0], x[1]);
#endif
}

/* count, plus one if the pair's later sample lies at an end of the range. */
CW_INLINE int32_t cw_count_railed(int32_t count, cw_sample_pair pair, cw_rails rails)
{
    const int32_t height = pair.later - rails.lowest;

#if CW_DSP
    return cw_count_not_below(count, (uint32_t)height, rails.count);
#else
    return ((uint32_t)height >= rails.count) ? (count + 1) : count;
#endif
}

#endif
