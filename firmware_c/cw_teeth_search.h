/* The tooth decoder while it is not synchronised: it waits for a mark, and checks the teeth before that backwards. */
#ifndef CW_TEETH_SEARCH_H
#define CW_TEETH_SEARCH_H

#include "cw_teeth_state.h"

#define CW_BACKWARD_SLACK 5u /* sixteenths of a pitch, by which an interval before a mark may be off */
#define CW_HISTORY_TEETH 4u  /* that give the pitch before a mark */

/* A whole cycle is passed over, so that each cylinder reports the fault. */
CW_INLINE void cw_stall(cw_decoder *decoder)
{
    decoder->sync = CW_SYNC_LOST;
    decoder->count_offset += CW_TEETH_PER_CYCLE;
    decoder->turning_from = decoder->written;
    decoder->swing = 0u;
    decoder->is_resynchronising = false;
}

/* Moves the count to so many teeth before the nearest start of a cycle. */
CW_INLINE void cw_end_cycle(cw_decoder *decoder, uint32_t teeth_left)
{
    const bool is_first_mark = !cw_is_warm(decoder, 0u);

    decoder->count_offset -= decoder->tooth + teeth_left;
    if (is_first_mark || ((2u * decoder->tooth) >= CW_TEETH_PER_CYCLE)) {
        decoder->count_offset += CW_TEETH_PER_CYCLE;
    }
    if (is_first_mark) {
        decoder->warm_from = decoder->written;
    }
    decoder->tooth = CW_TEETH_PER_CYCLE - teeth_left;
    decoder->deviation = 0u;
    decoder->marked_tooth = 0u;
}

/* How many teeth, from the last one back, lie where the wheel has them. The furthest tooth that fits is left out, since
 * it may be a spike beside a true one.
 */
CW_INLINE uint32_t cw_teeth_that_fit_backwards(const cw_decoder *decoder)
{
    const uint32_t most = cw_least(CW_MOST_TEETH, cw_teeth_since_stall(decoder) - 1u);
    uint32_t tooth = decoder->tooth;
    uint32_t pitch = decoder->pitch;
    uint32_t fitting = 0u;
    bool fits = true;

    while (fits && (fitting < most) && (pitch > 0u)) {
        const uint32_t interval = cw_tooth_time(decoder, fitting) - cw_tooth_time(decoder, fitting + 1u);
        const uint32_t pitches = cw_rule_of(tooth)->pitches;

        fits = cw_apart(cw_sixteenths(interval, pitch), CW_SIXTEENTHS * pitches) <= CW_BACKWARD_SLACK;
        if (fits) {
            pitch = (pitch + (interval / pitches)) / 2u;
            tooth = ((tooth + CW_TEETH_PER_CYCLE) - 1u) % CW_TEETH_PER_CYCLE;
            fitting++;
        }
    }
    return fitting;
}

/* Takes the teeth before a mark for the end of a cycle. The usual checks then follow. */
CW_INLINE void cw_resynchronise(cw_decoder *decoder)
{
    const bool lacks_last_tooth = (decoder->absent_before & cw_rule_of(CW_TEETH_PER_CYCLE - 1u)->gap_bit) != 0u;
    const uint32_t teeth_left = (uint32_t)(lacks_last_tooth ? 2u : 1u);
    const uint32_t tooth_before = (CW_TEETH_PER_CYCLE - teeth_left) - 1u;
    const uint32_t two_before = ((tooth_before + CW_TEETH_PER_CYCLE) - 1u) % CW_TEETH_PER_CYCLE;
    const uint32_t pitches = (uint32_t)cw_rule_of(tooth_before)->pitches + cw_rule_of(two_before)->pitches;

    cw_end_cycle(decoder, teeth_left);
    decoder->pitch = (cw_tooth_time(decoder, 1u) - cw_tooth_time(decoder, 3u)) / pitches;
    decoder->in_sync_from = decoder->written - cw_teeth_that_fit_backwards(decoder);
    decoder->sync = CW_SYNC_PROVISIONAL;
    decoder->is_resynchronising = true;
}

/* Takes a marked edge for tooth 0, where the teeth before it are too few or did not fit. */
CW_INLINE void cw_start_at_mark(cw_decoder *decoder, uint32_t time)
{
    cw_end_cycle(decoder, 1u);
    if (cw_rule_of(0u)->span_pitches == 0u) {
        decoder->sync = CW_SYNC_CONFIRMED;
    } else if (cw_teeth_since_stall(decoder) > 0u) {
        decoder->sync = CW_SYNC_PROVISIONAL;
    } else {
        decoder->sync = CW_SYNC_ASSUMED;
    }
    decoder->in_sync_from = decoder->written;
    decoder->horizon = time;
    decoder->pitch = 0u;
    decoder->is_resynchronising = false;
}

/* Only a mark can say where the wheel is. */
CW_STAGE void cw_search(cw_decoder *decoder, cw_edge *edge)
{
    const bool has_history = cw_teeth_since_stall(decoder) >= CW_HISTORY_TEETH;

    if (!cw_is_marked(edge)) {
        cw_take_edge(decoder, edge);
    } else if (has_history && !decoder->is_resynchronising) {
        cw_resynchronise(decoder);
    } else {
        cw_start_at_mark(decoder, edge->time);
        edge->tooth = 0u;
        cw_take_edge(decoder, edge);
    }
}

#endif
