/* One pass over the ADC's counts, which clamps them, adds them to their segments and scans them.
 *
 * It serves where each segment is also a block of the scan, and gives the same bits as cw_adc.h, cw_segments.h and
 * cw_scan.h in turn. But a count is loaded only once, from the caller's own memory, and is never stored. The pass needs
 * every register, so it just takes notes on each block. The segments and the scan's measures follow from those.
 *
 * Formats: the ADC has 12 bits at most, and the squares of the whole window fit 32 bits without a sign.
 */
#ifndef CW_SWEEP_H
#define CW_SWEEP_H

#include <stdbool.h>

#include "cw_adc.h"
#include "cw_extremes.h"
#include "cw_scan.h"
#include "cw_segments.h"

/* The notes start with what holds for all blocks so far. */
#define CW_SWEEP_END 0u        /* where the next block's notes go */
#define CW_SWEEP_TOTAL 1u      /* the sum of the samples */
#define CW_SWEEP_SQUARES 2u    /* the sum of their squares */
#define CW_SWEEP_RAILED 3u     /* as CW_SCAN_RAILED */
#define CW_SWEEP_LAST_THREE 4u /* samples */
#define CW_SWEEP_FIRST_BLOCK 7u

/* Each block's notes follow. The first three are energies of the scan. */
#define CW_NOTE_FIRST_MOMENT 0u
#define CW_NOTE_SECOND_MOMENT 1u
#define CW_NOTE_BENDS 2u
#define CW_NOTE_STAIRS 3u
#define CW_NOTES_A_BLOCK 4u

typedef struct {
    const cw_adc *adc;
    const cw_segments *segments;
    const cw_scan *scan;
} cw_sweep;

/* What the pass has in its registers. */
typedef struct {
    const int16_t *counts; /* the next to be loaded */
    cw_sample_pair pair;   /* the latest, clamped */
    int32_t total;
    uint32_t squares;
    int32_t railed;
    int32_t stairs; /* of the current block */
    int32_t bends;  /* of the current block */
#if CW_DSP
    int32_t loaded[2];    /* pairs, from one instruction */
    int32_t sum_weights;  /* a pair */
    int32_t bend_weights; /* a pair */
#endif
} cw_sweeper;

#if CW_DSP
/* Takes a block's next pair, which has this number. Two are loaded at once if the counts are aligned to four bytes. */
CW_INLINE void cw_sweep_add(cw_sweeper *now, uint32_t number, bool is_aligned, const cw_sweep *sweep)
{
    if (!is_aligned) {
        now->loaded[number % 2u] = *(const volatile cw_unaligned_pair *)now->counts;
        now->counts = &now->counts[2];
    } else if ((number % 2u) == 0u) {
        now->counts = cw_load_two(now->loaded, now->counts);
    } else {
        /* it came with the one before */
    }
    const int32_t both = cw_adc_pair(now->loaded[number % 2u], sweep->adc);
    const int32_t bend = cw_bend_of(now->pair.both, both, now->bend_weights);

    now->bends = (number == 0u) ? cw_lower_square(bend) : cw_add_lower_square(now->bends, bend);
    now->total = cw_smlad_in_place(both, now->sum_weights, now->total);
    now->squares = (uint32_t)cw_smlad_in_place(both, both, (int32_t)now->squares);
    now->pair = cw_sample_pair_of(both);
}

/* cw_count_railed for the latest pair, with no register for the rails. */
CW_INLINE void cw_sweep_test_rails(cw_sweeper *now, const cw_adc *adc)
{
    /* Inverting a negative sample turns the lowest into the highest. Only from there does one more reach half range. */
    const int32_t later_on_top = cw_later_on_top(now->pair.both);
    const uint32_t folded = (uint32_t)(later_on_top ^ (later_on_top >> 31));

    now->railed += (int32_t)((folded + 0x10000u) >> (15u + adc->bits));
    CW_OPAQUE(now->railed);
}
#else
/* Takes a block's next pair, which has this number. */
CW_INLINE void cw_sweep_add(cw_sweeper *now, uint32_t number, bool is_aligned, const cw_sweep *sweep)
{
    const int16_t earlier = cw_adc_one(now->counts[0], sweep->adc);
    const int16_t later = cw_adc_one(now->counts[1], sweep->adc);
    const cw_sample_pair pair = cw_sample_pair_from(earlier, later);
    const int32_t squares = (pair.earlier * pair.earlier) + (pair.later * pair.later);

    (void)is_aligned;
    now->counts = &now->counts[2];
    now->bends = cw_scan_bend((number == 0u) ? 0 : now->bends, now->pair, pair, sweep->scan);
    now->total += pair.earlier + pair.later;
    now->squares += (uint32_t)squares;
    CW_OPAQUE(now->total); /* or all samples would wait on the stack, to be added at the end */
    CW_OPAQUE(now->squares);
    CW_SETTLED(now->squares);
    now->pair = pair;
}

CW_INLINE void cw_sweep_test_rails(cw_sweeper *now, const cw_adc *adc)
{
    const uint32_t half_range = (uint32_t)1u << (adc->bits - 1u);

    now->railed = cw_count_railed(now->railed, now->pair, cw_rails_at(-(int32_t)half_range, (int32_t)half_range - 1));
}
#endif

/* cw_sweep_add, and the stairs if the pair ends a step of the segment. */
CW_INLINE void cw_sweep_pair(cw_sweeper *now, uint32_t number, bool is_aligned, const cw_sweep *sweep)
{
    const uint32_t pairs_a_step = (sweep->segments->length / sweep->segments->steps) / 2u;

    cw_sweep_add(now, number, is_aligned, sweep);
    if (((number + 1u) % pairs_a_step) == 0u) {
        now->stairs += now->total;
        CW_OPAQUE(now->stairs); /* or each step's total would wait on the stack */
    }
}

/* Sweeps one block, from probe to probe as cw_scan_block does. */
CW_INLINE void cw_sweep_block(int32_t *notes, cw_sweeper *now, bool is_aligned, const cw_sweep *sweep)
{
    const cw_scan *scan = sweep->scan;
    int32_t moment = 0;

    now->stairs = 0;
    cw_sweep_pair(now, 0u, is_aligned, sweep);
    CW_UNROLL_ALL
    for (uint32_t step = 0u; step < CW_SCAN_STEPS; step++) {
        const cw_sample_pair probe = now->pair;

        CW_UNROLL_ALL
        for (uint32_t i = cw_scan_probe(step, scan) + 2u; i <= cw_scan_probe(step + 1u, scan); i += 2u) {
            cw_sweep_pair(now, i / 2u, is_aligned, sweep);
        }
        moment = cw_scan_step(moment, probe, now->pair, step, scan);
        if ((step % 2u) == 1u) {
            cw_sweep_test_rails(now, sweep->adc);
        }
        if ((step % 3u) == 2u) {
            notes[CW_NOTE_FIRST_MOMENT + (step / 3u)] = moment;
        }
    }
    notes[CW_NOTE_BENDS] = now->bends;
    notes[CW_NOTE_STAIRS] = now->stairs;
}

/* Sweeps the block at now->counts and those after it, up to the last that starts by `last_start`. `notes` are the
 * first one's.
 */
CW_INLINE void cw_sweep_up_to(int32_t *notes, cw_sweeper *now, const int16_t *last_start, bool is_aligned,
                              const cw_sweep *sweep)
{
    const int16_t *volatile last = last_start; /* on the stack, since no register is left */
    int32_t *next = notes;

    CW_ROLLED
    do {
        CW_OPAQUE(now->counts);
        CW_OPAQUE(next);
        cw_sweep_block(next, now, is_aligned, sweep);
        next = &next[CW_NOTES_A_BLOCK];
    } while (now->counts <= last);
}

CW_INLINE void cw_sweep_begin(int32_t *notes)
{
    notes[CW_SWEEP_END] = (int32_t)CW_SWEEP_FIRST_BLOCK;
    notes[CW_SWEEP_TOTAL] = 0;
    notes[CW_SWEEP_SQUARES] = 0;
    notes[CW_SWEEP_RAILED] = 0;
}

/* Sweeps the whole blocks among `count` counts, which hold at least one. Gives how many counts that has used. */
CW_INLINE uint32_t cw_sweep_blocks(int32_t *notes, const int16_t *counts, uint32_t count, const cw_sweep *sweep)
{
    const uint32_t length = sweep->scan->length;
    const uint32_t blocks = count / length;
    int32_t *block_notes = &notes[notes[CW_SWEEP_END]];
    int32_t *last_three = &notes[CW_SWEEP_LAST_THREE];
    cw_sweeper now;

    now.counts = counts;
    now.total = notes[CW_SWEEP_TOTAL];
    now.squares = (uint32_t)notes[CW_SWEEP_SQUARES];
    now.railed = notes[CW_SWEEP_RAILED];
    if (notes[CW_SWEEP_END] == (int32_t)CW_SWEEP_FIRST_BLOCK) {
        /* The record's first bend lacks two samples, and mirrors the next bend. */
        now.pair = cw_sample_pair_from(cw_adc_one(counts[2], sweep->adc), cw_adc_one(counts[1], sweep->adc));
    } else {
        now.pair = cw_sample_pair_from((int16_t)last_three[1], (int16_t)last_three[2]);
    }
    notes[CW_SWEEP_END] += (int32_t)(blocks * CW_NOTES_A_BLOCK);
#if CW_DSP
    now.sum_weights = cw_pair_of(1, 1);
    now.bend_weights = cw_pair_of(1, -2);
    CW_OPAQUE(now.sum_weights); /* or compilers would build them again for each pair */
    CW_OPAQUE(now.bend_weights);
    if (((length % 4u) == 0u) && (((uintptr_t)counts % 4u) == 0u)) {
        cw_sweep_up_to(block_notes, &now, &counts[count - length], true, sweep);
    } else
#endif
    {
        cw_sweep_up_to(block_notes, &now, &counts[count - length], false, sweep);
    }
    notes[CW_SWEEP_TOTAL] = now.total;
    notes[CW_SWEEP_SQUARES] = (int32_t)now.squares;
    notes[CW_SWEEP_RAILED] = now.railed;
    last_three[0] = cw_adc_one(now.counts[-3], sweep->adc);
    last_three[1] = now.pair.earlier;
    last_three[2] = now.pair.later;
    return blocks * length;
}

/* Copies the counts of a block that arrives in parts. The target is volatile, or compilers would call the C library. */
CW_INLINE void cw_sweep_gather(volatile int16_t *block, const int16_t *counts, uint32_t count)
{
    CW_ROLLED
    for (uint32_t i = 0u; i < count; i++) {
        block[i] = counts[i];
    }
}

/* What cw_segments_finish gives. */
CW_INLINE void cw_sweep_segments(int32_t *out, const int32_t *notes, const cw_sweep *sweep)
{
    const cw_stairs stairs = {.first = &notes[CW_SWEEP_FIRST_BLOCK + CW_NOTE_STAIRS], .stride = CW_NOTES_A_BLOCK};
    const uint32_t squares = (uint32_t)notes[CW_SWEEP_SQUARES];

    cw_segments_from(out, stairs, (int64_t)squares, notes[CW_SWEEP_TOTAL], sweep->segments);
}

/* One of a block's notes. */
CW_INLINE int32_t cw_sweep_note(const int32_t *notes, uint32_t block, uint32_t note)
{
    return notes[CW_SWEEP_FIRST_BLOCK + (block * CW_NOTES_A_BLOCK) + note];
}

/* What cw_scan_moments makes of all blocks. Gives the total of their steps. */
CW_INLINE int64_t cw_sweep_moments(int32_t *measures, const int32_t *notes, const cw_scan *scan)
{
    cw_running_least quiet_moment = cw_least_from(CW_SCAN_LOUD);
    cw_running_least quiet_stretch = cw_least_from(CW_SCAN_LOUD);
    int32_t steps_before = CW_SCAN_LOUD;
    int64_t total = 0;

    CW_UNROLL_MANY
    for (uint32_t block = 0u; block < scan->blocks; block++) {
        int32_t first = cw_sweep_note(notes, block, CW_NOTE_FIRST_MOMENT);
        int32_t second = cw_sweep_note(notes, block, CW_NOTE_SECOND_MOMENT);
        CW_TOGETHER(first, second);
        const int32_t steps = first + second;

        cw_least_add(&quiet_moment, first);
        cw_least_add(&quiet_moment, second);
        cw_least_add(&quiet_stretch, steps_before + steps);
        total = cw_add_wide(total, steps);
        steps_before = steps;
    }
    measures[CW_SCAN_QUIET_MOMENT] = cw_least_value(quiet_moment);
    measures[CW_SCAN_QUIET_STRETCH] = cw_least_value(quiet_stretch);
    return total;
}

/* What cw_scan_bends makes of all blocks. Gives the total of their bends. */
CW_INLINE int64_t cw_sweep_bends(int32_t *measures, int32_t *recent, const int32_t *notes, const cw_scan *scan)
{
    cw_running_most spike = cw_most_from_zero();
    int64_t total = 0;

    CW_UNROLL_MANY
    for (uint32_t block = 0u; block < scan->blocks; block++) {
        const int32_t bends = cw_sweep_note(notes, block, CW_NOTE_BENDS);

        cw_most_add(&spike, cw_scan_excess(recent[CW_SCAN_BENDS_2_BACK], bends, scan));
        cw_scan_remember(recent, bends);
        total = cw_add_wide(total, bends);
    }
    measures[CW_SCAN_SPIKE] = cw_most_value(spike);
    return total;
}

/* What cw_scan_finish gives. */
CW_INLINE void cw_sweep_measures(int32_t *out, const int32_t *notes, const cw_sweep *sweep)
{
    const cw_scan *scan = sweep->scan;
    const int32_t *last_three = &notes[CW_SWEEP_LAST_THREE];
    int32_t recent[CW_SCAN_RECENT] = {0}; /* in registers, like the totals */
    int64_t totals[CW_SCAN_TOTALS];

    totals[CW_SCAN_ALL_STEPS] = cw_sweep_moments(out, notes, scan);
    totals[CW_SCAN_ALL_BENDS] = cw_sweep_bends(out, recent, notes, scan);
    out[CW_SCAN_RAILED] = notes[CW_SWEEP_RAILED];

    /* As in cw_scan_left_over, one more bend ends at the window's last sample. */
    const int32_t last_bend = (last_three[0] - (2 * last_three[1])) + last_three[2];
    cw_scan_ring_down(out, last_bend * last_bend, recent[CW_SCAN_BENDS_3_BACK], scan);
    cw_scan_finish(out, recent, totals, scan);
}

#endif
