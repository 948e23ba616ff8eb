/* The health of a sensor, from its samples as they arrive, in blocks of equal length.
 *
 * A probe is two neighbouring samples, and each block has seven, from its first samples to its last. A step is the
 * difference from one probe to the next. A moment is half a block, and a stretch is two blocks in a row.
 * A bend is a second difference of three neighbouring samples. One ends at every even sample, so each sample and
 * each edge is in one. An engine's vibration bends gently, and an electrical fault does not.
 *
 * Formats: steps and bends are in counts of a 12-bit ADC. Each measure's format stands beside it.
 */
#ifndef CW_SCAN_H
#define CW_SCAN_H

#include "cw_pairs.h"
#include "cw_ratio.h"

#define CW_SCAN_SPIKE 0u         /* how far a block's bends, rung down, exceed those two on, over the swing; Q6 */
#define CW_SCAN_ROUGHNESS 1u     /* the mean square of the bends, over the swing; Q6, and 192 for white noise */
#define CW_SCAN_RAILED 2u        /* how many of three samples a block lie at an end of the ADC's range */
#define CW_SCAN_SWING 3u         /* the mean square of the steps; Q4 */
#define CW_SCAN_QUIET_MOMENT 4u  /* the least sum of squared steps in a moment */
#define CW_SCAN_QUIET_STRETCH 5u /* the least in a stretch */

/* What is kept of the recent blocks. Only a dense scan has room for bends, here and in the totals. */
#define CW_SCAN_STEPS_1_BACK 0u
#define CW_SCAN_BENDS_1_BACK 1u
#define CW_SCAN_BENDS_2_BACK 2u
#define CW_SCAN_BENDS_3_BACK 3u
#define CW_SCAN_RECENT 4u

/* The totals of the squares. */
#define CW_SCAN_ALL_STEPS 0u
#define CW_SCAN_ALL_BENDS 1u
#define CW_SCAN_TOTALS 2u

#define CW_SCAN_STEPS 6u
#define CW_SCAN_LOUD 0x20000000 /* more than any stretch, and small enough to add to a block */
#define CW_SCAN_HIGHEST_RATIO 0x4000000

typedef struct {
    uint32_t start;     /* the first sample, on a block's boundary */
    uint32_t stop;      /* the one after the last */
    uint32_t length;    /* samples in a block: an even number that divides the frames */
    uint32_t blocks;    /* whole ones; any samples left over count for the spike alone */
    uint32_t shift;     /* takes counts to 12 bits */
    uint32_t ring_down; /* the energy of the engine's resonances halves at most so often within two blocks */
    int32_t dense;      /* bends are taken; without them the spike and the roughness are 0 */
    int32_t per_step;   /* 1 / the number of squared steps, in Q24 */
    int32_t per_bend;   /* the same for the bends */
} cw_scan;

/* sum + value^2, for a value that is first taken to 12-bit counts. */
CW_INLINE int32_t cw_scan_square(int32_t sum, int32_t value, const cw_scan *scan)
{
    const int32_t rounded = cw_shift32(value, scan->shift);

    return sum + (rounded * rounded);
}

#if CW_DSP
/* The bend of a pair and the earlier sample of the next, in the lower 16 bits. `weights` is the pair of 1 and -2. */
CW_INLINE int32_t cw_bend_of(int32_t pair, int32_t next, int32_t weights)
{
    /* A bend of 12-bit samples fits, so the later sample of `next` may spoil the upper half. */
    return cw_smlad(pair, weights, (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) ? cw_earlier_half(next) : next);
}
#endif

/* sum + the squared bend of a pair of samples and the sample after them, which is the earlier of `next`. */
CW_INLINE int32_t cw_scan_bend(int32_t sum, cw_sample_pair pair, cw_sample_pair next, const cw_scan *scan)
{
    int32_t result;

#if CW_DSP
    if (scan->shift == 0u) {
        result = cw_add_lower_square(sum, cw_bend_of(pair.both, next.both, cw_pair_of(1, -2)));
    } else {
        result = cw_scan_square(sum, cw_smlad(pair.both, cw_pair_of(1, -2), next.earlier), scan);
    }
#else
    result = cw_scan_square(sum, pair.bend_start + next.earlier, scan);
#endif
    CW_OPAQUE(result);
    CW_SETTLED(result);
    return result;
}

/* A moment's energy after a block's step of this number, from one probe to another. Every third starts a moment. */
CW_INLINE int32_t cw_scan_step(int32_t energy, cw_sample_pair from, cw_sample_pair to, uint32_t number,
                               const cw_scan *scan)
{
    const int32_t sum = ((number % 3u) == 0u) ? 0 : energy;
    int32_t result;

#if CW_DSP
    if (scan->shift == 0u) {
        const int32_t steps = cw_qsub16(to.both, from.both);
        result = ((number % 3u) == 0u) ? cw_smuad(steps, steps) : cw_smlad_in_place(steps, steps, sum);
    } else
#endif
    {
        result = cw_scan_square(sum, to.earlier - from.earlier, scan);
        result = cw_scan_square(result, to.later - from.later, scan);
        CW_SETTLED(result);
    }
    return result;
}

/* The first sample of a block's probe. */
CW_INLINE uint32_t cw_scan_probe(uint32_t number, const cw_scan *scan)
{
    return 2u * ((number * ((scan->length / 2u) - 1u)) / CW_SCAN_STEPS);
}

/* Takes in the energies of a block's two moments. */
CW_INLINE void cw_scan_moments(int32_t *measures, int32_t *recent, int64_t *totals, int32_t first, int32_t second)
{
    const int32_t steps = first + second;
    const int32_t stretch = recent[CW_SCAN_STEPS_1_BACK] + steps;

    if (first < measures[CW_SCAN_QUIET_MOMENT]) {
        measures[CW_SCAN_QUIET_MOMENT] = first;
    }
    if (second < measures[CW_SCAN_QUIET_MOMENT]) {
        measures[CW_SCAN_QUIET_MOMENT] = second;
    }
    if (stretch < measures[CW_SCAN_QUIET_STRETCH]) {
        measures[CW_SCAN_QUIET_STRETCH] = stretch;
    }
    recent[CW_SCAN_STEPS_1_BACK] = steps;
    totals[CW_SCAN_ALL_STEPS] += steps;
}

/* A resonance rings on, and a spike or an edge does not. */
CW_INLINE int32_t cw_scan_excess(int32_t bends, int32_t bends_elsewhere, const cw_scan *scan)
{
    return (bends >> scan->ring_down) - bends_elsewhere;
}

CW_INLINE void cw_scan_ring_down(int32_t *measures, int32_t bends, int32_t bends_elsewhere, const cw_scan *scan)
{
    const int32_t excess = cw_scan_excess(bends, bends_elsewhere, scan);

    if (excess > measures[CW_SCAN_SPIKE]) {
        measures[CW_SCAN_SPIKE] = excess;
    }
}

CW_INLINE void cw_scan_remember(int32_t *recent, int32_t bends)
{
    recent[CW_SCAN_BENDS_3_BACK] = recent[CW_SCAN_BENDS_2_BACK];
    recent[CW_SCAN_BENDS_2_BACK] = recent[CW_SCAN_BENDS_1_BACK];
    recent[CW_SCAN_BENDS_1_BACK] = bends;
}

/* Takes in the energy of a block's bends. */
CW_INLINE void cw_scan_bends(int32_t *measures, int32_t *recent, int64_t *totals, int32_t bends, const cw_scan *scan)
{
    totals[CW_SCAN_ALL_BENDS] += bends;
    cw_scan_ring_down(measures, recent[CW_SCAN_BENDS_2_BACK], bends, scan);
    cw_scan_remember(recent, bends);
}

#if CW_DSP
/* The pair at sample i of a block. Pairs are taken in turn, and each load of two leaves the second in `ahead`. */
CW_INLINE cw_sample_pair cw_scan_next_pair(int32_t *ahead, const int16_t *x, uint32_t i, const cw_scan *scan)
{
    int32_t both = *ahead;

    if ((i % 4u) == 2u) {
        both = *(const cw_pair *)&x[i];
        if ((i + 2u) < scan->length) {
            *ahead = *(const cw_pair *)&x[i + 2u];
            CW_TOGETHER(both, *ahead);
        }
    }
    return cw_sample_pair_of(both);
}
#endif

/* `before` is the pair before the block, and becomes its last. */
CW_INLINE void cw_scan_block(int32_t *measures, int32_t *recent, int64_t *totals, const int16_t *x,
                             cw_sample_pair *before, cw_rails rails, const cw_scan *scan)
{
    cw_sample_pair pair = cw_sample_pair_at(x);
    int32_t bends = (scan->dense != 0) ? cw_scan_bend(0, *before, pair, scan) : 0;
    int32_t moments[2] = {0, 0};
    int32_t railed = measures[CW_SCAN_RAILED];
#if CW_DSP
    int32_t ahead = 0;
#endif

    CW_UNROLL_ALL
    for (uint32_t step = 0u; step < CW_SCAN_STEPS; step++) {
        const cw_sample_pair probe = pair;
        const uint32_t next_probe = cw_scan_probe(step + 1u, scan);

        if (scan->dense != 0) {
            CW_UNROLL_ALL
            for (uint32_t i = cw_scan_probe(step, scan) + 2u; i <= next_probe; i += 2u) {
                const cw_sample_pair last = pair;
#if CW_DSP
                pair = cw_scan_next_pair(&ahead, x, i, scan);
#else
                pair = cw_sample_pair_at(&x[i]);
                CW_SETTLED(pair.bend_start);
#endif
                bends = cw_scan_bend(bends, last, pair, scan);
            }
        } else {
            pair = cw_sample_pair_at(&x[next_probe]);
        }
        moments[step / 3u] = cw_scan_step(moments[step / 3u], probe, pair, step, scan);
        if ((step % 2u) == 1u) {
            railed = cw_count_railed(railed, pair, rails);
        }
    }
    *before = pair;
    measures[CW_SCAN_RAILED] = railed;
    cw_scan_moments(measures, recent, totals, moments[0], moments[1]);
    if (scan->dense != 0) {
        cw_scan_bends(measures, recent, totals, bends, scan);
    }
}

/* The bends of the samples from the last whole block's last one on, from the end backwards. `end` points past them. */
CW_INLINE int32_t cw_scan_left_over(const int16_t *end, const cw_scan *scan)
{
    const int32_t count = (int32_t)(scan->stop - scan->start) - (int32_t)(scan->blocks * scan->length);
    int32_t bends = 0;

    CW_ROLLED
    for (int32_t last = -1; last >= (-count - 1); last -= 2) {
        bends = cw_scan_square(bends, (end[last - 2] - (2 * end[last - 1])) + end[last], scan);
    }
    return bends;
}

CW_INLINE void cw_scan_begin(int32_t *measures, int32_t *recent, int64_t *totals, const cw_scan *scan)
{
    measures[CW_SCAN_SPIKE] = 0;
    measures[CW_SCAN_ROUGHNESS] = 0;
    measures[CW_SCAN_RAILED] = 0;
    measures[CW_SCAN_QUIET_MOMENT] = CW_SCAN_LOUD;
    measures[CW_SCAN_QUIET_STRETCH] = CW_SCAN_LOUD;
    recent[CW_SCAN_STEPS_1_BACK] = CW_SCAN_LOUD;
    totals[CW_SCAN_ALL_STEPS] = 0;
    if (scan->dense != 0) {
        recent[CW_SCAN_BENDS_1_BACK] = 0;
        recent[CW_SCAN_BENDS_2_BACK] = 0;
        totals[CW_SCAN_ALL_BENDS] = 0;
    }
}

/* Takes the blocks of a frame whose first sample is number `position`. A dense scan reads four samples before it. */
CW_INLINE void cw_scan_frame(int32_t *measures, int32_t *recent, int64_t *totals, const int16_t *frame,
                             uint32_t position, uint32_t count, cw_rails rails, const cw_scan *scan)
{
    const uint32_t blocks_end = scan->start + (scan->blocks * scan->length);
    const uint32_t first = (position > scan->start) ? position : scan->start;
    const uint32_t end = ((position + count) < blocks_end) ? (position + count) : blocks_end;

    if (first < end) {
        const int16_t *x = &frame[first - position];
        const int16_t *last_block = &frame[(end - position) - scan->length];
        cw_sample_pair before = cw_sample_pair_from(0, 0);

        if (scan->dense != 0) {
            /* The record's first bend lacks two samples, and mirrors the next bend. */
            before = (first == 0u) ? cw_sample_pair_from(x[2], x[1]) : cw_sample_pair_at(&x[-2]);
        }
        CW_ROLLED
        do {
            CW_OPAQUE(x);
            cw_scan_block(measures, recent, totals, x, &before, rails, scan);
            x = &x[scan->length];
        } while (x <= last_block);
    }
    if ((scan->dense != 0) && (((scan->stop - 1u) - position) < count)) {
        const int32_t left_over = cw_scan_left_over(&frame[scan->stop - position], scan);
        cw_scan_ring_down(measures, left_over, recent[CW_SCAN_BENDS_3_BACK], scan);
    }
}

/* The Q4 mean of squares, from their sum and the Q24 reciprocal of their number. */
CW_INLINE int32_t cw_scan_mean(int64_t sum, int32_t reciprocal)
{
    return (int32_t)cw_shift64(sum * reciprocal, 20u);
}

CW_INLINE void cw_scan_finish(int32_t *measures, const int32_t *recent, const int64_t *totals, const cw_scan *scan)
{
    measures[CW_SCAN_SWING] = cw_scan_mean(totals[CW_SCAN_ALL_STEPS], scan->per_step);
    if (scan->dense != 0) {
        /* No block lies two after the last two, so they are set against the one before them. */
        const int32_t last_bends = cw_larger(recent[CW_SCAN_BENDS_1_BACK], recent[CW_SCAN_BENDS_2_BACK]);
        cw_scan_ring_down(measures, last_bends, recent[CW_SCAN_BENDS_3_BACK], scan);
        /* To Q4, like the swing. The limit never bites, but an analyser cannot tell that squares are positive. */
        measures[CW_SCAN_SPIKE] = 16 * cw_smaller(measures[CW_SCAN_SPIKE], INT32_MAX / 16);
        measures[CW_SCAN_ROUGHNESS] = cw_scan_mean(totals[CW_SCAN_ALL_BENDS], scan->per_bend);
        cw_divide(&measures[CW_SCAN_SPIKE], 2u, measures[CW_SCAN_SWING], 6u, CW_SCAN_HIGHEST_RATIO);
    }
}

#endif
