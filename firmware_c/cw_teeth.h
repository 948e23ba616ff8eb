/* The tooth decoder: from the edges that the timer captures to numbered teeth, for any wheel.
 *
 * The ECU marks the edge that starts each cycle, and the decoder counts on from there. It checks each interval against
 * the pitch that the teeth before it predict. An edge that does not fit, or a mark in the wrong place, loses the
 * synchronisation. The next mark restores it, and the teeth before that mark are then checked backwards. So a spike or
 * a lost tooth costs each cylinder one verdict at most.
 *
 * This file has what poll calls.
 */
#ifndef CW_TEETH_H
#define CW_TEETH_H

#include "cw_teeth_follow.h"
#include "cw_teeth_search.h"

/* While synchronised: how many of the next edges should be ordinary teeth, and lie side by side in both rings. */
CW_INLINE uint32_t cw_ordinary_teeth_ahead(const cw_decoder *decoder)
{
    const uint32_t edge_room = CW_EDGE_SLOTS - (decoder->edges.read % CW_EDGE_SLOTS);
    const uint32_t tooth_room = CW_TOOTH_SLOTS - (decoder->written % CW_TOOTH_SLOTS);

    return cw_least(CW_ORDINARY_RUNS[decoder->tooth], cw_least(edge_room, tooth_room));
}

/* Most teeth lie far from any gap or mark, and close to their predicted time. For up to `most` such teeth this does
 * just what cw_decode_edge would, in a quarter of its time. It gives how many there were.
 */
CW_INLINE uint32_t cw_decode_ordinary_edges(cw_decoder *decoder, uint32_t most)
{
    const volatile uint32_t *edge_times = &decoder->edges.times[decoder->edges.read % CW_EDGE_SLOTS];
    const volatile uint8_t *edge_flags = &decoder->edges.flags[decoder->edges.read % CW_EDGE_SLOTS];
    uint32_t *tooth_times = &decoder->times[decoder->written % CW_TOOTH_SLOTS];
    const uint8_t ordinary_flags = decoder->last_flags;
    uint32_t last_time = decoder->last_time;
    uint32_t pitch = decoder->pitch;
    uint32_t swing = decoder->swing;
    uint32_t deviation = decoder->deviation;
    uint32_t count = 0u;

    CW_ROLLED
    while (count < most) {
        const uint32_t interval = edge_times[count] - last_time;
        const uint32_t error = cw_apart(interval, pitch);

        if ((edge_flags[count] != ordinary_flags) || (interval > CW_STALL_TICKS) || (error >= (pitch / 4u))) {
            break;
        }
        swing = cw_greatest(swing, deviation);
        deviation = error;
        pitch = (pitch + interval) / 2u;
        last_time += interval;
        tooth_times[count] = last_time;
        count++;
    }
    CW_OPAQUE(count);
    if (count > 0u) {
        decoder->flags_seen |= ordinary_flags;
    }
    decoder->edges.read += count;
    decoder->written += count;
    decoder->tooth = cw_least(decoder->tooth + count, CW_TEETH_PER_CYCLE - 1u); /* no run passes the cycle's end */
    decoder->last_time = last_time;
    decoder->pitch = pitch;
    decoder->swing = swing;
    decoder->deviation = deviation;
    return count;
}

/* Goes on by at most one tooth. There is an unread edge. False if it takes more edges than have come. */
CW_STAGE bool cw_decode_edge(cw_decoder *decoder)
{
    const uint32_t slot = decoder->edges.read % CW_EDGE_SLOTS;
    const uint32_t time = decoder->edges.times[slot];
    const uint8_t flags = decoder->edges.flags[slot];
    cw_edge edge = {
        .time = time,
        .interval = time - decoder->last_time,
        .tooth = cw_next_tooth(decoder),
        .flags = flags,
    };
    const cw_tooth_rule *rule = cw_rule_of(edge.tooth);
    bool has_advanced = true;

    if ((edge.interval > CW_STALL_TICKS) && (cw_teeth_since_stall(decoder) > 0u)) {
        cw_stall(decoder);
    } else if (decoder->sync == CW_SYNC_LOST) {
        cw_search(decoder, &edge);
    } else if (rule->span_pitches > 0u) {
        has_advanced = cw_cross_gap(decoder, rule, &edge);
    } else {
        cw_follow(decoder, rule, &edge);
    }
    return has_advanced;
}

/* The clock says that the wheel has stopped. False once there is nothing left to do. */
CW_INLINE bool cw_give_up_waiting(cw_decoder *decoder)
{
    bool has_advanced = true;

    if (cw_unread_edges(&decoder->edges) > 0u) {
        decoder->sync = CW_SYNC_LOST;
    } else if (cw_teeth_since_stall(decoder) > 0u) {
        cw_stall(decoder);
    } else {
        has_advanced = false;
    }
    return has_advanced;
}

/* The queue has overflowed, so that its edges are not all there. */
CW_INLINE void cw_drop_edges(cw_decoder *decoder)
{
    decoder->edges.read = decoder->edges.written;
    decoder->sync = CW_SYNC_LOST;
    decoder->turning_from = decoder->written;
    decoder->is_resynchronising = false;
}

#endif
