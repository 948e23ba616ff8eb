/* The crank's speed from the times of its teeth, and the errors of the wheel.
 *
 * No two wheels are alike, and an error of 0.1 degrees in a tooth looks like a change of torque. With the fuel cut,
 * only compression and the pistons' mass move the crank, and they do so as on the test bench. What still differs from
 * the bench is the wheel's own error. A running mean of it corrects each tooth.
 */
#ifndef CW_CRANK_H
#define CW_CRANK_H

#include "cw_teeth.h"

#define CW_TURN_BITS 22u       /* a tooth's place and its error count in 2^-22 of a turn */
#define CW_TURN_RATIO_BITS 16u
#define CW_RATIO_BITS 15u
#define CW_MAX_SPEED 0xFFFFFu  /* rpm in Q4 */
#define CW_SETTLING_TURNS 4u   /* after the fuel stops or returns, for the film on the port's wall to follow */

CW_INLINE void cw_copy_wheel(volatile cw_wheel *to, const cw_wheel *from)
{
    to->model_id = from->model_id;
    to->turns = from->turns;
    for (uint32_t tooth = 0u; tooth < CW_TEETH_PER_TURN; tooth++) {
        to->corrections[tooth] = from->corrections[tooth];
    }
}

CW_INLINE void cw_learner_init(cw_learner *learner)
{
    cw_copy_wheel(&learner->wheel, &cw_bench_wheel);
    learner->wheel.turns = 0u;
    learner->previous_turn_ticks = 0u;
    learner->cut_turns = 0u;
    learner->fuelled_turns = CW_SETTLING_TURNS;
}

CW_INLINE bool cw_is_learnt(const cw_wheel *wheel)
{
    return wheel->turns >= CW_LEARNING_TURNS;
}

/* Whether a cycle without a burn would be a misfire that counts. */
CW_INLINE bool cw_is_monitoring(const cw_learner *learner, const cw_decoder *decoder)
{
    const bool is_fuelled = (learner->fuelled_turns >= CW_SETTLING_TURNS) && ((decoder->flags_seen & CW_FUEL_CUT) == 0u);

    return cw_is_learnt(&learner->wheel) && is_fuelled;
}

/* Each segment's mean speed, as rpm in Q4. The time at each boundary is a weighted mean of the teeth about it. */
CW_INLINE void cw_segment_speeds(int32_t *speeds, const cw_decoder *decoder, const cw_wheel *wheel, const cw_span *span)
{
    const uint32_t first = cw_tooth_time(decoder, span->teeth - 1u);
    const uint64_t turn = ((uint64_t)(decoder->last_time - first) * span->turn_ratio) >> CW_TURN_RATIO_BITS;
    const int32_t turn_ticks = cw_is_learnt(wheel) ? (int32_t)turn : 0; /* with 0, no correction applies */
    const cw_term *term = span->terms;
    int64_t previous = 0;

    CW_ROLLED
    for (uint32_t boundary = 0u; boundary <= CW_SEGMENTS; boundary++) {
        int64_t time = 0; /* ticks in Q14 */
        int32_t lateness = 0;

        CW_ROLLED
        for (uint32_t left = span->term_counts[boundary]; left > 0u; left--) {
            const uint32_t elapsed = cw_tooth_time(decoder, term->age) - first;
            time += (int64_t)term->weight * (int32_t)elapsed;
            lateness += (int32_t)term->weight * wheel->corrections[term->tooth];
            term++;
        }
        time -= ((int64_t)lateness * turn_ticks) >> CW_TURN_BITS;
        if (boundary > 0u) {
            const uint32_t duration = (uint32_t)cw_clamp64((time - previous) >> CW_SEGMENT_SHIFT, 1, INT32_MAX);
            speeds[boundary - 1u] = (int32_t)cw_least((CW_SEGMENT_NUMERATOR + (duration / 2u)) / duration, CW_MAX_SPEED);
        }
        previous = time;
    }
}

#if CW_CAN_LEARN
/* How far to shift a value right, so that it has at most so many bits. */
CW_INLINE uint32_t cw_shift_to(uint32_t value, uint32_t bits)
{
    return cw_greatest(cw_bit_length(value), bits) - bits;
}

/* In Q15, for a numerator that is at most the denominator. */
CW_INLINE int32_t cw_tick_ratio(uint32_t numerator, uint32_t denominator)
{
    const uint32_t shift = cw_shift_to(denominator, 16u);
    const uint32_t ratio = ((numerator >> shift) << CW_RATIO_BITS) / cw_greatest(denominator >> shift, 1u);

    return (int32_t)ratio;
}

CW_STAGE void cw_learn_turn(cw_learner *learner, const cw_decoder *decoder, const cw_span *span, uint32_t turn_ticks)
{
    const uint32_t first = cw_tooth_time(decoder, CW_TEETH_PER_TURN);
    const uint32_t previous = learner->previous_turn_ticks;
    const int32_t length = cw_tick_ratio(turn_ticks, CW_LONGEST_TURN_TICKS);
    const int32_t slowness = (length * length) >> CW_RATIO_BITS;
    const int32_t change = cw_tick_ratio(cw_least(cw_apart(turn_ticks, previous), turn_ticks), turn_ticks);
    const int32_t slowing = (turn_ticks >= previous) ? change : -change;
    const uint32_t shift = cw_shift_to(turn_ticks, CW_RATIO_BITS);
    const int32_t divisor = (int32_t)cw_greatest(turn_ticks >> shift, 1u);
    const uint32_t turns = cw_least(learner->wheel.turns + 1u, CW_LEARNING_TURNS);
    const int32_t one_turn = (int32_t)(1u << CW_TURN_BITS);
    uint32_t tooth = span->first_tooth;

    CW_ROLLED
    for (uint32_t i = 0u; i < CW_TEETH_PER_TURN; i++) {
        const int32_t share = span->bench[i].share;
        /* A wheel that slows down passes the middle of a turn before half of the turn's time. */
        const int32_t parabola = (int32_t)(((int64_t)share * (one_turn - share)) >> (CW_TURN_BITS + 1u));
        const int64_t moved = ((int64_t)span->bench[i].share_per_slowness * slowness) - ((int64_t)parabola * slowing);
        const int32_t expected = share + (int32_t)(moved >> CW_RATIO_BITS);
        const uint32_t elapsed = cw_tooth_time(decoder, CW_TEETH_PER_TURN - i) - first;
        const int64_t excess = ((int64_t)(int32_t)elapsed * one_turn) - ((int64_t)expected * (int32_t)turn_ticks);
        const int32_t quotient = cw_clamp64(excess >> shift, -INT32_MAX, INT32_MAX) / divisor;
        const int32_t lateness = cw_clamp32(quotient, -INT16_MAX, INT16_MAX);
        const int32_t mean = learner->wheel.corrections[tooth];

        learner->wheel.corrections[tooth] = (int16_t)(mean + ((lateness - mean) / (int32_t)turns));
        tooth = (tooth < (CW_TEETH_PER_TURN - 1u)) ? (tooth + 1u) : 0u;
    }
    learner->wheel.turns = (uint16_t)turns;
}
#endif

/* One more turn in a row, unless a flag broke the row. */
CW_INLINE uint8_t cw_count_turn(uint8_t turns, uint8_t breaking_flags)
{
    return (breaking_flags != 0u) ? 0u : (uint8_t)cw_least(turns + 1u, CW_SETTLING_TURNS + 1u);
}

/* A whole turn has passed. */
CW_INLINE void cw_end_turn(cw_learner *learner, cw_decoder *decoder, const cw_span *span, bool is_trusted)
{
    const uint32_t turn_ticks = is_trusted ? (decoder->last_time - cw_tooth_time(decoder, CW_TEETH_PER_TURN)) : 0u;

    learner->cut_turns = cw_count_turn(learner->cut_turns, decoder->flags_seen & CW_FUELLED);
    learner->fuelled_turns = cw_count_turn(learner->fuelled_turns, decoder->flags_seen & CW_FUEL_CUT);
    decoder->flags_seen = 0u;
#if CW_CAN_LEARN
    if ((learner->cut_turns > CW_SETTLING_TURNS) && (learner->previous_turn_ticks > 0u)
        && (turn_ticks >= CW_SHORTEST_TURN_TICKS) && (turn_ticks <= CW_LONGEST_TURN_TICKS)) {
        cw_learn_turn(learner, decoder, span, turn_ticks);
    }
#else
    (void)span;
#endif
    learner->previous_turn_ticks = turn_ticks;
}

#endif
