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
#define CW_MEAN_BITS 14u       /* of a new turn's weight in the running mean */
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
    const bool has_settled = learner->fuelled_turns >= CW_SETTLING_TURNS;
    const bool is_fuelled = (decoder->flags_seen & CW_FUEL_CUT) == 0u;

    return cw_is_learnt(&learner->wheel) && has_settled && is_fuelled;
}

/* Each segment's mean speed, as rpm in Q4. The time at each boundary is a weighted mean of the teeth about it. */
CW_STAGE void cw_segment_speeds(int32_t *speeds, const cw_engine *engine, const cw_span *span, uint32_t duration)
{
    const cw_decoder *decoder = &engine->decoder;
    const cw_wheel *wheel = &engine->learner.wheel;
    const uint64_t turn = ((uint64_t)duration * span->turn_ratio) >> CW_TURN_RATIO_BITS;
    const int32_t turn_ticks = cw_is_learnt(wheel) ? (int32_t)turn : 0; /* 0 corrects nothing */
    const uint32_t last_time = decoder->last_time;
    const uint32_t last_tooth = decoder->written - 1u;
    const cw_term *term = span->terms;
    uint32_t start = 0u;

    CW_ROLLED
    for (uint32_t boundary = 0u; boundary <= span->segments; boundary++) {
        const cw_term *last_term = &term[span->term_counts[boundary]];
        int64_t age = 0; /* before the last tooth, as ticks in Q14 */
        int32_t lateness = 0;

        CW_ROLLED
        do {
            const uint32_t tooth_age = last_time - decoder->times[(last_tooth - term->age) % CW_TOOTH_SLOTS];

            age += (int64_t)term->weight * (int32_t)tooth_age;
            lateness += (int32_t)term->weight * wheel->corrections[term->tooth];
            term++;
        } while (term != last_term);
        age += ((int64_t)lateness * turn_ticks) >> CW_TURN_BITS;

        const uint32_t end = (uint32_t)(int32_t)(age >> CW_SEGMENT_SHIFT);
        if (boundary > 0u) {
            const uint32_t length = (uint32_t)cw_clamp32((int32_t)(start - end), CW_SHORTEST_SEGMENT, INT32_MAX);
            speeds[boundary - 1u] = (int32_t)((CW_SEGMENT_NUMERATOR + (length / 2u)) / length);
        }
        start = end;
    }
}

#if CW_CAN_LEARN
/* In Q15, for a numerator that is at most the denominator. */
CW_INLINE int32_t cw_tick_ratio(uint32_t numerator, uint32_t denominator)
{
    const uint32_t shift = cw_greatest(cw_bit_length(denominator), 16u) - 16u;
    const uint32_t ratio = ((numerator >> shift) << CW_RATIO_BITS) / cw_greatest(denominator >> shift, 1u);

    return (int32_t)ratio;
}

/* 2^61 / turn, for a turn of 31 bits. One step of Newton's method takes a 32-bit division from 15 good bits to 29. */
CW_INLINE uint32_t cw_turn_reciprocal(uint32_t turn)
{
    const uint32_t coarse = (UINT32_MAX / ((turn >> 15u) + 1u)) << 14u;
    const uint32_t shortfall = (uint32_t)((((uint64_t)1u << 61u) - ((uint64_t)coarse * turn)) >> 30u);

    return coarse + (uint32_t)(((uint64_t)coarse * shortfall) >> 31u);
}

/* What the teeth of one turn are measured by. */
typedef struct {
    uint32_t first_time;
    uint32_t up;         /* shifts the turn's ticks to 31 bits */
    uint32_t reciprocal; /* of those */
    int32_t slowness;    /* the square of the lowest speed over this one, in Q15 */
    int32_t slowing;     /* by what share of itself it took longer than the turn before, in Q15 */
} cw_turn;

CW_INLINE cw_turn cw_turn_of(uint32_t last_time, uint32_t ticks, uint32_t previous_ticks)
{
    const uint32_t up = 31u - cw_least(cw_bit_length(ticks), 31u);
    const int32_t length = cw_tick_ratio(ticks, CW_LONGEST_TURN_TICKS);
    const int32_t change = cw_tick_ratio(cw_least(cw_apart(ticks, previous_ticks), ticks), ticks);
    const cw_turn turn = {
        .first_time = last_time - ticks,
        .up = up,
        .reciprocal = cw_turn_reciprocal(ticks << up),
        .slowness = (int32_t)(((int64_t)length * length) >> CW_RATIO_BITS),
        .slowing = (ticks >= previous_ticks) ? change : -change,
    };

    return turn;
}

CW_STAGE void cw_learn_turn(cw_learner *learner, const cw_decoder *decoder, const cw_span *span, uint32_t ticks)
{
    const cw_turn turn = cw_turn_of(decoder->last_time, ticks, learner->previous_turn_ticks);
    const uint32_t turns = cw_least(learner->wheel.turns + 1u, CW_LEARNING_TURNS);
    const uint32_t weight = ((uint32_t)1u << CW_MEAN_BITS) / turns;
    const cw_bench_tooth *bench = span->bench;
    uint32_t tooth = span->first_tooth;

    CW_ROLLED
    for (uint32_t age = CW_TEETH_PER_TURN; age > 0u; age--) {
        const uint32_t elapsed = (cw_tooth_time(decoder, age) - turn.first_time) << turn.up;
        const uint32_t share = (uint32_t)(((uint64_t)elapsed * turn.reciprocal) >> (61u - CW_TURN_BITS));
        const int64_t by_compression = (int64_t)bench->per_slowness * turn.slowness;
        const int64_t moved = by_compression + ((int64_t)bench->per_slowing * turn.slowing);
        const int32_t expected = bench->share + (int32_t)(moved >> CW_RATIO_BITS);
        const int32_t lateness = cw_clamp32((int32_t)share - expected, INT16_MIN, INT16_MAX);
        const int32_t mean = learner->wheel.corrections[tooth];
        const int32_t step = cw_shift32((lateness - mean) * (int32_t)weight, CW_MEAN_BITS);

        learner->wheel.corrections[tooth] = (int16_t)(mean + step);
        tooth = (tooth < (CW_TEETH_PER_TURN - 1u)) ? (tooth + 1u) : 0u;
        bench++;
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
