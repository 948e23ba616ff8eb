/* The tooth decoder while it is synchronised: it checks each edge against its prediction, and crosses the gaps.
 *
 * An inductive sensor weakens the teeth beside a gap, and may lose one. The decoder bridges such a tooth:
 *   - The tooth before a gap is absent if the gap comes one count early.
 *   - The tooth after it is absent if the gap is a pitch too long, by the speed on both of its sides. Where the speed
 *     swings too much to tell, the gap is taken to be as it was last time.
 */
#ifndef CW_TEETH_FOLLOW_H
#define CW_TEETH_FOLLOW_H

#include "cw_teeth_state.h"

/* Slacks are in sixteenths of a pitch. */
#define CW_GAP_SLACK 7u        /* under half a pitch, so that a tooth more or less shows */
#define CW_PLAIN_GAP_SLACK 4u  /* a gap this near its length needs no look at the teeth after it */
#define CW_SIDES_SLACK 4u      /* more for each pitch of a span, if the pitch changes by all of itself across it */

#define CW_LOOKAHEAD_EDGES 3u  /* from a gap's end on, which give the pitch after it */
#define CW_SWING_ONE 256u      /* the swing is a share of the pitch, in Q8 */

/* What the length of a gap says about the first tooth after it. */
typedef enum { CW_GAP_WRONG, CW_GAP_WHOLE, CW_GAP_LACKS_TOOTH, CW_GAP_EITHER } cw_gap;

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

/* Takes or bridges the first tooth after a gap, and settles how far the count can now be trusted. */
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

#endif
