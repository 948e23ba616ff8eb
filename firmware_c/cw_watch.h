/* The health of a sensor, from probes spread over the samples as they arrive.
 *
 * A probe is three neighbouring samples. In a sound signal they are alike, and unlike those of the next probe.
 */
#ifndef CW_WATCH_H
#define CW_WATCH_H

#include "cw_adc.h"

#define CW_RAILED 0    /* probes at an end of the ADC's range */
#define CW_STILL 1     /* probes whose samples are all equal */
#define CW_LONGEST 2   /* the most such probes in a row at one level */
#define CW_SWING 3     /* the sum of the steps from probe to probe */
#define CW_ROUGHNESS 4 /* the sum of the probes' second differences, and at the end that in 64ths of the swing */
#define CW_LEVEL 5     /* the last probe's first sample */
#define CW_STREAK 6    /* the still probes in a row that end with it */
#define CW_PROBED 7    /* the probes so far */
#define CW_WATCH_WORDS 8u

/* `inside` gets the lowest sample between the ends of the ADC's range, and the number of such samples. */
CW_INLINE void cw_watch_begin(int32_t *watch, int32_t *inside, int32_t one_end, int32_t other_end)
{
    cw_zero(watch, CW_WATCH_WORDS);
    inside[0] = ((one_end < other_end) ? one_end : other_end) + 1;
    inside[1] = cw_clamp32(cw_absolute(one_end - other_end) - 1, 0, INT32_MAX);
}

/* `places` rise, none has its probe in two frames, and the last one is past the record. */
CW_INLINE void cw_watch_frame(int32_t *watch, const int32_t *inside, const int16_t *frame, uint32_t position,
                              uint32_t count, const uint16_t *places)
{
    int32_t probed = watch[CW_PROBED];

    CW_ROLLED
    while ((places[probed] - position) < count) {
        const int16_t *x = &frame[places[probed] - position];
        const int32_t first = x[0];
        const int32_t step = (probed == 0) ? 0 : (first - watch[CW_LEVEL]);
        const int32_t bend = (first + x[2]) - (2 * x[1]);
        const int32_t height = first - inside[0];
        int32_t streak = 0;

        if ((uint32_t)height >= (uint32_t)inside[1]) {
            watch[CW_RAILED]++;
        }
        if ((first == x[1]) && (bend == 0)) {
            watch[CW_STILL]++;
            streak = (step == 0) ? (watch[CW_STREAK] + 1) : 1;
            watch[CW_LONGEST] = cw_clamp32(streak, watch[CW_LONGEST], INT32_MAX);
        }
        watch[CW_SWING] += cw_absolute(step);
        watch[CW_ROUGHNESS] += cw_absolute(bend);
        watch[CW_LEVEL] = first;
        watch[CW_STREAK] = streak;
        probed++;
    }
    watch[CW_PROBED] = probed;
}

CW_INLINE void cw_watch_finish(int32_t *watch)
{
    watch[CW_ROUGHNESS] = (watch[CW_ROUGHNESS] * 64) / (watch[CW_SWING] + 1);
}

#endif
