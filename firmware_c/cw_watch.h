/* The health of a sensor, from probes spread over the samples as they arrive.
 *
 * A probe is three neighbouring samples at the start of each `stride`. Neighbouring samples of a sound signal are
 * alike, and those a stride apart are not.
 */
#ifndef CW_WATCH_H
#define CW_WATCH_H

#include "cw_adc.h"

#define CW_RAILED 0    /* probes at an end of the ADC's range */
#define CW_STILL 1     /* probes whose samples are all equal */
#define CW_LONGEST 2   /* the most such probes in a row at one level */
#define CW_SWING 3     /* the sum of the steps from probe to probe */
#define CW_ROUGHNESS 4 /* the sum of the probes' second differences, and at the end that in 64ths of the swing */
#define CW_LEVEL 5
#define CW_STREAK 6

/* Frames start on a stride's boundary. `one` and `other` are the ends of the ADC's range, in either order. */
CW_INLINE void cw_watch_frame(int32_t *watch, const int16_t *frame, uint32_t position, uint32_t count, uint32_t stride,
                              int32_t one, int32_t other)
{
    const int32_t low = (one < other) ? one : other;
    const int32_t span = cw_absolute(one - other);
    const uint32_t inside = (span > 0) ? ((uint32_t)span - 1u) : 0u;
    int32_t level = (position == 0u) ? (int32_t)frame[0] : watch[CW_LEVEL];
    int32_t swing = watch[CW_SWING];
    int32_t roughness = watch[CW_ROUGHNESS];
    int32_t streak = watch[CW_STREAK];

    CW_ROLLED
    for (uint32_t i = 0u; (i + 2u) < count; i += stride) {
        const int32_t first = frame[i];
        const int32_t middle = frame[i + 1u];
        const int32_t bend = (first + frame[i + 2u]) - (2 * middle);
        const int32_t above = (first - low) - 1;

        if ((uint32_t)above >= inside) {
            watch[CW_RAILED]++;
        }
        if ((first == middle) && (bend == 0)) {
            watch[CW_STILL]++;
            streak = (first == level) ? (streak + 1) : 1;
            watch[CW_LONGEST] = (streak > watch[CW_LONGEST]) ? streak : watch[CW_LONGEST];
        } else {
            streak = 0;
        }
        swing += cw_absolute(first - level);
        roughness += cw_absolute(bend);
        level = first;
    }
    watch[CW_SWING] = swing;
    watch[CW_ROUGHNESS] = roughness;
    watch[CW_LEVEL] = level;
    watch[CW_STREAK] = streak;
}

CW_INLINE void cw_watch_finish(int32_t *watch, uint32_t shift)
{
    const uint32_t share = (((uint32_t)watch[CW_ROUGHNESS] >> shift) * 64u) / (((uint32_t)watch[CW_SWING] >> shift) + 1u);

    watch[CW_ROUGHNESS] = (int32_t)share;
}

#endif
