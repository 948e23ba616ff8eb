/* The tooth decoder: from the edges that the timer captures to numbered teeth, for any wheel.
 *
 * The ECU marks the edge that starts each cycle, and the decoder counts on from there. It checks each interval against
 * the pitch that the teeth before it predict. An edge that does not fit, or a mark in the wrong place, loses the
 * synchronisation. The next mark restores it, and the teeth before that mark are then checked backwards. So a spike or
 * a lost tooth costs each cylinder one verdict at most.
 *
 * An inductive sensor weakens the teeth beside a gap, and may lose one. The decoder bridges such a tooth:
 *   - The tooth before a gap is absent if the gap comes one count early.
 *   - The tooth after it is absent if the gap is a pitch too long, by the speed on both of its sides. Where the speed
 *     swings too much to tell, the gap is taken to be as it was last time.
 *
 * Intervals are compared in sixteenths of a pitch. None exceeds CW_STALL_TICKS, which is below 2^24.
 */
#ifndef CW_TEETH_H
#define CW_TEETH_H

#include "cw_engine_tables.h"
#include "cw_engine_types.h"

/* An edge's flags. */
#define CW_STARTS_CYCLE 1u
#define CW_FUEL_CUT 2u
#define CW_FUELLED 4u

#define CW_SYNC_LOST 0u        /* the teeth are counted only so that faults are reported once a cycle */
#define CW_SYNC_PROVISIONAL 1u /* the count may be a tooth off; the next gap will tell */
#define CW_SYNC_ASSUMED 2u     /* good for verdicts, but no whole gap has proved the count */
#define CW_SYNC_CONFIRMED 3u

#define CW_SIXTEENTHS 16u
#define CW_GAP_SLACK 7u        /* under half a pitch, so that a tooth more or less shows */
#define CW_PLAIN_GAP_SLACK 4u  /* a gap this near its length needs no look at the teeth after it */
#define CW_SIDES_SLACK 4u      /* more for each pitch of a span, if the pitch changes by all of itself across it */
#define CW_BACKWARD_SLACK 5u
#define CW_LOOKAHEAD_EDGES 3u
#define CW_HISTORY_TEETH 4u    /* that give the pitch before a mark */
#define CW_SWING_ONE 256u      /* the swing is a share of the pitch, in Q8 */
#define CW_WARM_UP_CYCLES 2u   /* without a mark, before that is a fault */

/* What the length of a gap says about the first tooth after it. */
typedef enum { CW_GAP_WRONG, CW_GAP_WHOLE, CW_GAP_LACKS_TOOTH, CW_GAP_EITHER } cw_gap;

CW_INLINE void cw_decoder_init(cw_decoder *decoder)
{
    decoder->written = 0u;
    decoder->tooth = CW_TEETH_PER_CYCLE - 1u;
    decoder->last_time = 0u;
    decoder->count_offset = UINT32_MAX; /* so that the first tooth is number 0 */
    decoder->in_sync_from = 0u;
    decoder->turning_from = 0u;
    decoder->warm_from = CW_WARM_UP_CYCLES * CW_TEETH_PER_CYCLE;
    decoder->horizon = 0u;
    decoder->pitch = 0u;
    decoder->swing = 0u;
    decoder->deviation = 0u;
    decoder->absent_before = 0u;
    decoder->absent_after = 0u;
    decoder->sync = CW_SYNC_LOST;
    decoder->marked_tooth = 0u;
    decoder->flags_seen = 0u;
    decoder->last_flags = 0u;
    decoder->is_resynchronising = false;
    decoder->has_guessed = false;
    decoder->edges.written = 0u;
    decoder->edges.read = 0u;
    for (uint32_t slot = 0u; slot < CW_TOOTH_SLOTS; slot++) {
        ((volatile uint32_t *)decoder->times)[slot] = 0u; /* or compilers would call the C library */
    }
    for (uint32_t slot = 0u; slot < CW_EDGE_SLOTS; slot++) {
        decoder->edges.times[slot] = 0u;
        decoder->edges.flags[slot] = 0u;
    }
}

/* The queue of edges */

CW_INLINE void cw_queue_edge(cw_edge_queue *edges, uint32_t time, uint8_t flags)
{
    const uint32_t written = edges->written;

    edges->times[written % CW_EDGE_SLOTS] = time;
    edges->flags[written % CW_EDGE_SLOTS] = flags;
    edges->written = written + 1u;
}

CW_INLINE uint32_t cw_unread_edges(const cw_edge_queue *edges)
{
    return edges->written - edges->read;
}

/* Of the next unread edge, or of one so many after it. */
CW_INLINE uint32_t cw_edge_time(const cw_edge_queue *edges, uint32_t ahead)
{
    return edges->times[(edges->read + ahead) % CW_EDGE_SLOTS];
}

CW_INLINE uint32_t cw_newest_edge_time(const cw_edge_queue *edges)
{
    const uint32_t newest = edges->written - 1u;

    return edges->times[newest % CW_EDGE_SLOTS];
}

/* The decoded teeth */

/* `age` is 0 for the last tooth, 1 for the one before it, and so on. */
CW_INLINE uint32_t cw_tooth_time(const cw_decoder *decoder, uint32_t age)
{
    return decoder->times[((decoder->written - 1u) - age) % CW_TOOTH_SLOTS];
}

/* The last tooth's number, counted on from cycle to cycle. */
CW_INLINE uint32_t cw_tooth_count(const cw_decoder *decoder)
{
    return decoder->written + decoder->count_offset;
}

/* Whether the last so many teeth can be trusted. */
CW_INLINE bool cw_has_teeth(const cw_decoder *decoder, uint32_t teeth)
{
    return (decoder->sync >= CW_SYNC_ASSUMED) && ((decoder->written - decoder->in_sync_from) >= teeth);
}

/* Whether the last so many teeth all came after the first mark, or after it was overdue. */
CW_INLINE bool cw_is_warm(const cw_decoder *decoder, uint32_t teeth)
{
    return decoder->written >= (decoder->warm_from + teeth);
}

CW_INLINE uint32_t cw_teeth_since_stall(const cw_decoder *decoder)
{
    return decoder->written - decoder->turning_from;
}

CW_INLINE uint32_t cw_next_tooth(const cw_decoder *decoder)
{
    return (decoder->tooth < (CW_TEETH_PER_CYCLE - 1u)) ? (decoder->tooth + 1u) : 0u;
}

CW_INLINE const cw_tooth_rule *cw_rule_of(uint32_t tooth)
{
    return &CW_TOOTH_RULES[CW_RULE_NUMBERS[tooth]];
}

CW_INLINE void cw_push_tooth(cw_decoder *decoder, uint32_t tooth, uint32_t time)
{
    const uint32_t written = decoder->written;

    decoder->times[written % CW_TOOTH_SLOTS] = time;
    decoder->written = written + 1u;
    decoder->tooth = tooth;
    decoder->last_time = time;
}

/* An edge that is being decoded. */
typedef struct {
    uint32_t time;
    uint32_t interval; /* since the last tooth */
    uint32_t tooth;    /* that it should be */
    uint8_t flags;
} cw_edge;

CW_INLINE bool cw_is_marked(const cw_edge *edge)
{
    return (edge->flags & CW_STARTS_CYCLE) != 0u;
}

CW_INLINE void cw_take_edge(cw_decoder *decoder, const cw_edge *edge)
{
    cw_push_tooth(decoder, edge->tooth, edge->time);
    decoder->flags_seen |= edge->flags;
    decoder->last_flags = edge->flags & (CW_FUEL_CUT | CW_FUELLED);
    decoder->edges.read++;
}

/* In synchronisation */

CW_INLINE uint32_t cw_sixteenths(uint32_t ticks, uint32_t pitch)
{
    return (CW_SIXTEENTHS * cw_least(ticks, CW_STALL_TICKS)) / cw_greatest(pitch, 1u);
}

CW_INLINE bool cw_pitch_fits(const cw_tooth_rule *rule, uint32_t pitch, uint32_t predicted)
{
    const uint32_t scaled = CW_SIXTEENTHS * pitch;

    return (scaled >= (rule->shortest * predicted)) && (scaled <= (rule->longest * predicted));
}

/* An edge did not fit. The count survives only if the last tooth before a gap is absent. */
CW_INLINE void cw_bridge_before_gap(cw_decoder *decoder, const cw_tooth_rule *rule, const cw_edge *edge)
{
    const uint32_t pitch = edge->interval / ((uint32_t)rule->pitches + rule->next_gap_pitches);
    const bool was_absent = (decoder->absent_before & rule->gap_bit) != 0u;
    /* A count that is one behind looks the same, unless the tooth stands alone between gaps. */
    const bool is_credible = (decoder->sync == CW_SYNC_CONFIRMED) || was_absent || (rule->pitches > 1u);

    if ((rule->next_gap_pitches > 0u) && is_credible && cw_pitch_fits(rule, pitch, decoder->pitch)) {
        decoder->absent_before |= rule->gap_bit;
        decoder->horizon = edge->time;
        cw_push_tooth(decoder, edge->tooth, decoder->last_time + (rule->pitches * pitch));
    } else {
        decoder->sync = CW_SYNC_LOST;
    }
}

/* Any tooth but the first after a measured gap. */
CW_INLINE void cw_follow(cw_decoder *decoder, const cw_tooth_rule *rule, const cw_edge *edge)
{
    const uint32_t pitch = (rule->pitches > 1u) ? (edge->interval / rule->pitches) : edge->interval;

    if (decoder->pitch == 0u) {
        decoder->pitch = pitch;
    }
    if (!cw_pitch_fits(rule, pitch, decoder->pitch)) {
        cw_bridge_before_gap(decoder, rule, edge);
    } else if (cw_is_marked(edge) != (edge->tooth == decoder->marked_tooth)) {
        decoder->sync = CW_SYNC_LOST;
    } else {
        if (rule->measures_swing) {
            decoder->swing = cw_greatest(decoder->swing, decoder->deviation);
            decoder->deviation = cw_apart(pitch, decoder->pitch);
        }
        if (rule->updates_pitch) {
            decoder->pitch = (decoder->pitch + pitch) / 2u;
        }
        if (rule->next_gap_pitches > 0u) {
            decoder->absent_before &= ~rule->gap_bit;
        }
        if (edge->tooth == 0u) {
            decoder->sync = CW_SYNC_CONFIRMED;
            decoder->horizon = edge->time;
            decoder->is_resynchronising = false;
        }
        cw_take_edge(decoder, edge);
    }
}

/* Measures from the last sound tooth before the gap to the second edge after it, since the first may be displaced. */
CW_INLINE cw_gap cw_measure_gap(cw_decoder *decoder, const cw_tooth_rule *rule, uint32_t swing_slack)
{
    const uint32_t second = cw_edge_time(&decoder->edges, 1u);
    const uint32_t third = cw_edge_time(&decoder->edges, 2u);
    const uint32_t runt_pitch = second - cw_edge_time(&decoder->edges, 0u);
    const uint32_t pitch_after = third - second;
    const bool is_turning = (pitch_after > 0u) && (cw_greatest(runt_pitch, pitch_after) <= CW_STALL_TICKS);
    cw_gap gap = CW_GAP_WRONG;

    if (is_turning && (pitch_after <= (2u * runt_pitch)) && ((2u * runt_pitch) <= (3u * pitch_after))) {
        const uint32_t mean_pitch = cw_greatest((decoder->pitch + pitch_after + 1u) / 2u, 1u);
        const uint32_t span = cw_sixteenths(second - cw_tooth_time(decoder, rule->span_teeth - 1u), mean_pitch);
        const uint32_t whole_span = CW_SIXTEENTHS * rule->span_pitches;
        /* A spike among these edges, or a swing that has not been seen yet, makes the sides differ. */
        const uint32_t change = (CW_SWING_ONE * cw_apart(pitch_after, decoder->pitch)) / mean_pitch;
        const uint32_t sides_slack = (rule->span_pitches * CW_SIDES_SLACK * change) / CW_SWING_ONE;
        const uint32_t slack = CW_GAP_SLACK + swing_slack + sides_slack;
        const uint32_t last_gap = cw_sixteenths(second - decoder->last_time, cw_least(decoder->pitch, pitch_after));
        const bool is_spike = (last_gap + ((CW_GAP_SLACK + slack) / 2u)) < (CW_SIXTEENTHS * (rule->pitches + 1u));

        if (!is_spike) {
            const bool may_be_whole = cw_apart(span, whole_span) <= slack;
            const bool may_lack_tooth = cw_apart(span, whole_span + CW_SIXTEENTHS) <= slack;

            decoder->pitch = pitch_after;
            decoder->horizon = third;
            if (!may_be_whole && !may_lack_tooth) {
                gap = CW_GAP_WRONG;
            } else if ((may_be_whole && may_lack_tooth) || (slack >= CW_SIXTEENTHS)) {
                gap = CW_GAP_EITHER;
            } else {
                gap = may_be_whole ? CW_GAP_WHOLE : CW_GAP_LACKS_TOOTH;
            }
        }
    }
    return gap;
}

CW_INLINE void cw_leave_gap(cw_decoder *decoder, const cw_tooth_rule *rule, const cw_edge *edge, cw_gap gap)
{
    const bool was_absent = (decoder->absent_after & rule->gap_bit) != 0u;
    bool is_absent = gap == CW_GAP_LACKS_TOOTH;

    if (gap == CW_GAP_EITHER) {
        /* As last time, unless that was a guess which no later gap has borne out. */
        is_absent = was_absent != (decoder->is_resynchronising && decoder->has_guessed);
    }
    decoder->has_guessed = decoder->is_resynchronising && ((gap == CW_GAP_EITHER) || (is_absent != was_absent));
    if (decoder->has_guessed) {
        decoder->sync = CW_SYNC_PROVISIONAL;
    } else if ((gap == CW_GAP_WHOLE) && !was_absent) {
        decoder->sync = CW_SYNC_CONFIRMED;
    } else {
        decoder->sync = CW_SYNC_ASSUMED;
    }
    if ((is_absent != was_absent) && ((gap == CW_GAP_EITHER) || !decoder->has_guessed)) {
        decoder->absent_after ^= rule->gap_bit;
    }
    decoder->is_resynchronising = false;
    decoder->swing /= 2u;
    if (edge->tooth == 0u) {
        decoder->marked_tooth = is_absent ? 1u : 0u;
    }
    if (is_absent) {
        const uint32_t pitch = edge->interval / (rule->pitches + 1u);
        cw_push_tooth(decoder, edge->tooth, decoder->last_time + (rule->pitches * pitch));
    } else {
        cw_take_edge(decoder, edge);
    }
}

/* The first edge after a measured gap. False while the edges after it are needed, and have not come. */
CW_STAGE bool cw_cross_gap(cw_decoder *decoder, const cw_tooth_rule *rule, const cw_edge *edge)
{
    const bool is_measurable = (decoder->pitch > 0u) && (cw_teeth_since_stall(decoder) >= rule->span_teeth);
    cw_gap gap = CW_GAP_WRONG;
    bool is_decided = true;

    if (is_measurable && (cw_is_marked(edge) == (edge->tooth == 0u))) {
        const uint32_t swing = cw_least((CW_SWING_ONE * decoder->swing) / decoder->pitch, CW_SWING_ONE);
        const uint32_t swing_slack = (rule->swing_gain * swing) / CW_SWING_ONE;
        const uint32_t span = cw_sixteenths(edge->time - cw_tooth_time(decoder, rule->span_teeth - 1u), decoder->pitch);

        if ((cw_apart(span, CW_SIXTEENTHS * (rule->span_pitches - 1u)) + swing_slack) <= CW_PLAIN_GAP_SLACK) {
            decoder->horizon = edge->time;
            gap = CW_GAP_WHOLE;
        } else if (cw_unread_edges(&decoder->edges) >= CW_LOOKAHEAD_EDGES) {
            gap = cw_measure_gap(decoder, rule, swing_slack);
        } else {
            is_decided = false;
        }
    }
    if (gap != CW_GAP_WRONG) {
        cw_leave_gap(decoder, rule, edge, gap);
    } else if (is_decided) {
        decoder->sync = CW_SYNC_LOST;
    } else {
        /* wait */
    }
    return is_decided;
}

/* Out of synchronisation */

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

/* The furthest tooth that fits is left out, since it may be a spike beside a true one. */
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

/* What poll calls */

/* How many of the next edges should be ordinary teeth, and lie side by side in both rings. */
CW_INLINE uint32_t cw_ordinary_teeth_ahead(const cw_decoder *decoder)
{
    const uint32_t edge_room = CW_EDGE_SLOTS - (decoder->edges.read % CW_EDGE_SLOTS);
    const uint32_t tooth_room = CW_TOOTH_SLOTS - (decoder->written % CW_TOOTH_SLOTS);
    const uint32_t ordinary = (decoder->sync != CW_SYNC_LOST) ? CW_ORDINARY_RUNS[decoder->tooth] : 0u;

    return cw_least(ordinary, cw_least(edge_room, tooth_room));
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
