/* A mechanical event, such as a valve seating, as evidence that angle and sensor are still those of the bench.
 *
 * Evenly spaced samples around the event are differenced, which leaves out the offset and the slow ringing of earlier
 * burns. The magnitudes of the differences are its envelope.
 */
#ifndef CW_LANDMARK_H
#define CW_LANDMARK_H

#include "cw_arith.h"

/* What is measured in one record. */
#define CW_LANDMARK_ONSET 0    /* the point at which the envelope steps up most */
#define CW_LANDMARK_FLOOR 1    /* the envelope's sum before the event is due */
#define CW_LANDMARK_RINGING 2  /* the envelope's sum from there on */
#define CW_LANDMARK_GATHERED 3 /* how many of its samples have arrived */

/* What is kept from block to block. */
#define CW_LANDMARK_LAST_SAMPLE 0u
#define CW_LANDMARK_LAST_STEP 1u
#define CW_LANDMARK_SUMS 2u /* from here on, the envelope's running sum before the first sample and after each */

/* How the measures differ from training. Levels are in 1/256 of an octave. */
#define CW_DEVIATION_ANGLE 0    /* hundredths of a degree late */
#define CW_DEVIATION_LOUDNESS 1 /* of the ringing */
#define CW_DEVIATION_GAIN 2     /* of ringing and floor alike: a louder valve does not raise the floor */
#define CW_DEVIATION_CLARITY 3  /* of ringing over floor, against a valve that is half as loud */
#define CW_DEVIATION_WEIGHT 4   /* how much this record counts in the running mean, in 256ths */

/* The columns of the table of what training saw. */
#define CW_EXPECTED_ANGLE 0
#define CW_EXPECTED_FLOOR 1
#define CW_EXPECTED_RINGING 2
#define CW_EXPECTED_CLARITY 3
#define CW_EXPECTED_COLUMNS 4u

#define CW_LANDMARK_AT_ONCE 7u /* samples in one pass of the loop: 49 are usual */
#define CW_OCTAVE 256
#define CW_FURTHEST_LEVEL (4 * CW_OCTAVE)

typedef struct {
    int32_t first_sample;
    int32_t stride;        /* samples from one point to the next */
    uint32_t points;       /* of the envelope */
    uint32_t order;        /* of the differences: 1 or 2 */
    uint32_t reach;        /* points on either side of a step */
    uint32_t floor_points; /* the floor is the first so many */
    uint32_t due;          /* the point at which the ringing should start */
    uint32_t channels;
    int32_t lowest_count;
    int32_t highest_count;
} cw_landmark;

typedef struct {
    const int16_t *rows; /* one for each speed */
    uint32_t row_count;
    int32_t lowest_rpm;
    uint32_t rpm_shift; /* the rows are 2^rpm_shift apart */
    int32_t centideg_a_point;
    int32_t least_clarity; /* of all rows */
} cw_expectation;

/* The envelope's sum after a point less twice that before it. `from` is its running sum a reach before the point.
 * What precedes a step counts double, so that the first rise wins over a later beat of the ringing.
 */
CW_INLINE int32_t cw_landmark_step(const int32_t *from, const cw_landmark *how)
{
    const int32_t before = from[0];
    const int32_t at_point = from[how->reach];
    const int32_t after = from[2u * how->reach];

#if CW_DSP
    int32_t three = 3;
    CW_OWN_REGISTER(three); /* so that one instruction multiplies and subtracts */
    return (after + (2 * before)) - (three * at_point);
#else
    return (after - at_point) - (2 * (at_point - before));
#endif
}

/* A step is several points wide. So every second point is tried, and then the neighbours of the best. */
CW_INLINE int32_t cw_landmark_onset(const int32_t *sums, const cw_landmark *how)
{
    int32_t highest_step = -INT32_MAX;
    uint32_t best = 1u;

    CW_UNROLL_FOUR
    for (uint32_t point = 1u; point < (how->points - (2u * how->reach)); point += 2u) {
        const int32_t step = cw_landmark_step(&sums[point], how);
        if (step > highest_step) {
            highest_step = step;
            best = point;
            CW_OPAQUE(best); /* keeps this a branch, since it is seldom taken */
        }
    }

    const int32_t earlier_step = cw_landmark_step(&sums[best - 1u], how);
    const int32_t later_step = cw_landmark_step(&sums[best + 1u], how);
    uint32_t onset = best + how->reach;

    if (later_step > cw_larger(earlier_step, highest_step)) {
        onset++;
    } else if (earlier_step >= highest_step) {
        onset--;
    } else {
        /* neither is better */
    }
    return (int32_t)onset;
}

CW_INLINE void cw_landmark_begin(int32_t *measures, int32_t *running)
{
    measures[CW_LANDMARK_GATHERED] = 0;
    running[CW_LANDMARK_LAST_SAMPLE] = 0;
    running[CW_LANDMARK_LAST_STEP] = 0;
    running[CW_LANDMARK_SUMS] = 0;
}

/* Adds `count` samples, a stride apart from `from` on, to the envelope's `sum`. Stores each sum, and gives the last. */
CW_INLINE int32_t cw_landmark_add(int32_t *sums, int32_t sum, int32_t *last, const int16_t *from, uint32_t count,
                                  const cw_landmark *how)
{
    int32_t total = sum;

    CW_UNROLL
    for (uint32_t i = 0u; i < count; i++) {
        const int32_t raw = from[i * (uint32_t)how->stride * how->channels];
        const int32_t sample = cw_clamp32(raw, how->lowest_count, how->highest_count);
        const int32_t step = sample - last[CW_LANDMARK_LAST_SAMPLE];
        total = cw_add_absolute(total, (how->order == 2u) ? (step - last[CW_LANDMARK_LAST_STEP]) : step);
        sums[i] = total;
        last[CW_LANDMARK_LAST_SAMPLE] = sample;
        last[CW_LANDMARK_LAST_STEP] = step;
    }
    return total;
}

/* Adds the block's samples from `from` up to `end`, at every stride. Gives how many the envelope then has. */
CW_INLINE uint32_t cw_landmark_gather(int32_t *running, uint32_t gathered, const int16_t *block, uint32_t from,
                                      uint32_t end, const cw_landmark *how)
{
    const uint32_t stride = (uint32_t)how->stride;
    const uint32_t count = (((end - from) - 1u) / stride) + 1u;
    int32_t *sums = &running[CW_LANDMARK_SUMS + gathered + 1u];
    int32_t sum = running[CW_LANDMARK_SUMS + gathered];
    uint32_t place = from * how->channels;
    uint32_t left = count;
    int32_t last[2]; /* in registers */

    last[CW_LANDMARK_LAST_SAMPLE] = running[CW_LANDMARK_LAST_SAMPLE];
    last[CW_LANDMARK_LAST_STEP] = running[CW_LANDMARK_LAST_STEP];
    CW_ROLLED
    while (left >= CW_LANDMARK_AT_ONCE) {
        CW_OPAQUE(place); /* or compilers would count in several ways at once */
        const int16_t *samples = &block[place];
        CW_OPAQUE(samples);
        CW_OPAQUE(sums);
        sum = cw_landmark_add(sums, sum, last, samples, CW_LANDMARK_AT_ONCE, how);
        sums = &sums[CW_LANDMARK_AT_ONCE];
        place += CW_LANDMARK_AT_ONCE * stride * how->channels;
        left -= CW_LANDMARK_AT_ONCE;
    }
    CW_ROLLED
    for (uint32_t i = 0u; i < left; i++) {
        sum = cw_landmark_add(&sums[i], sum, last, &block[place + (i * stride * how->channels)], 1u, how);
    }
    running[CW_LANDMARK_LAST_SAMPLE] = last[CW_LANDMARK_LAST_SAMPLE];
    running[CW_LANDMARK_LAST_STEP] = last[CW_LANDMARK_LAST_STEP];
    return gathered + count;
}

/* Takes its samples from a block whose first is number `first`, and measures once it has them all. If one is skipped,
 * it never has.
 */
CW_INLINE void cw_landmark_block(int32_t *measures, int32_t *running, const int16_t *block, int32_t first,
                                 uint32_t count, const cw_landmark *how)
{
    const int32_t needed = (int32_t)how->points + (int32_t)how->order;
    const int32_t gathered = measures[CW_LANDMARK_GATHERED];
    const int32_t next = (how->first_sample + (gathered * how->stride)) - first;
    const int32_t end = cw_smaller((how->first_sample + (needed * how->stride)) - first, (int32_t)count);

    if ((next >= 0) && (next < end)) {
        const uint32_t now = cw_landmark_gather(running, (uint32_t)gathered, block, (uint32_t)next, (uint32_t)end, how);

        measures[CW_LANDMARK_GATHERED] = (int32_t)now;
        if (now == (uint32_t)needed) {
            /* The first differences reach back before the stretch, so the envelope starts after them. */
            const int32_t *sums = &running[CW_LANDMARK_SUMS + how->order];
            measures[CW_LANDMARK_ONSET] = cw_landmark_onset(sums, how);
            measures[CW_LANDMARK_FLOOR] = sums[how->floor_points] - sums[0];
            measures[CW_LANDMARK_RINGING] = sums[how->points] - sums[how->due];
        }
    }
}

/* CW_OCTAVE * log2(value + 1), to within 3, by a parabola between the powers of two. value is 0 or more. */
CW_INLINE int32_t cw_octaves(int32_t value)
{
    const uint32_t positive = (uint32_t)value + 1u;
    const uint32_t length = cw_bit_length(positive);
    const uint32_t fraction = ((positive << ((32u - length) & 31u)) >> 23u) & 0xFFu;
    const uint32_t octaves = (((length - 1u) & 31u) << 8u) + fraction + ((fraction * (256u - fraction) * 89u) >> 16u);

    return (int32_t)octaves;
}

/* One column of the table at a speed, which is given as its row and the rpm past that. */
CW_INLINE int32_t cw_expected(const int16_t *row, uint32_t column, int32_t past, const cw_expectation *table)
{
    const int32_t rise = (int32_t)row[column + CW_EXPECTED_COLUMNS] - row[column];

    return row[column] + cw_shift32(rise * past, table->rpm_shift);
}

CW_INLINE int32_t cw_level_within_reach(int32_t level)
{
    return cw_clamp32(level, -CW_FURTHEST_LEVEL, CW_FURTHEST_LEVEL - 1); /* one instruction on a Cortex-M4 */
}

/* gain is the calibration's, in 4096ths. At a speed outside the table, such as 0, loudness and gain are not
 * written.
 */
CW_INLINE void cw_landmark_deviations(int32_t *deviations, const int32_t *measures, int32_t rpm, int32_t gain,
                                      const cw_expectation *table)
{
    const uint32_t row_rpm = (uint32_t)1u << table->rpm_shift;
    const uint32_t widest = ((table->row_count - 1u) * row_rpm) - 1u;
    const int32_t above_lowest = rpm - table->lowest_rpm;
    const uint32_t speed = (uint32_t)cw_clamp32(above_lowest, 0, (int32_t)widest);
    const uint32_t remainder = speed % row_rpm;
    const int32_t past = (int32_t)remainder;
    const int16_t *row = &table->rows[(speed / row_rpm) * CW_EXPECTED_COLUMNS];

    const int32_t trim = cw_octaves(cw_absolute(gain)) - (12 * CW_OCTAVE);
    const int32_t floor_level = cw_octaves(measures[CW_LANDMARK_FLOOR]) + trim;
    const int32_t ringing_level = cw_octaves(measures[CW_LANDMARK_RINGING]) + trim;
    const int32_t floor_change = floor_level - cw_expected(row, CW_EXPECTED_FLOOR, past, table);
    const int32_t loudness = ringing_level - cw_expected(row, CW_EXPECTED_RINGING, past, table);
    const int32_t angle = measures[CW_LANDMARK_ONSET] * table->centideg_a_point;
    int32_t quiet_clarity = table->least_clarity;

    deviations[CW_DEVIATION_ANGLE] = angle - cw_expected(row, CW_EXPECTED_ANGLE, past, table);
    if (above_lowest == (int32_t)speed) {
        quiet_clarity = cw_expected(row, CW_EXPECTED_CLARITY, past, table);
        deviations[CW_DEVIATION_LOUDNESS] = cw_level_within_reach(loudness);
        deviations[CW_DEVIATION_GAIN] = cw_level_within_reach(cw_shift32(loudness + floor_change, 1u));
    }
    deviations[CW_DEVIATION_CLARITY] = cw_level_within_reach((ringing_level - floor_level) - quiet_clarity);
}

#endif
