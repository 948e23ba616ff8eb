/* What the tooth decoder knows: the teeth so far, and how far their count can be trusted. See cw_teeth.h.
 *
 * Intervals are compared in sixteenths of a pitch. None exceeds CW_STALL_TICKS, which is below 2^24.
 */
#ifndef CW_TEETH_STATE_H
#define CW_TEETH_STATE_H

#include "cw_edges.h"
#include "cw_engine_tables.h"

#define CW_SYNC_LOST 0u        /* the teeth are counted only so that faults are reported once a cycle */
#define CW_SYNC_PROVISIONAL 1u /* the count may be a tooth off; the next gap will tell */
#define CW_SYNC_ASSUMED 2u     /* good for verdicts, but no whole gap has proved the count */
#define CW_SYNC_CONFIRMED 3u

#define CW_SIXTEENTHS 16u
#define CW_WARM_UP_CYCLES 2u /* without a mark, before that is a fault */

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
    for (uint32_t slot = 0u; slot < CW_TOOTH_SLOTS; slot++) {
        ((volatile uint32_t *)decoder->times)[slot] = 0u; /* or compilers would call the C library */
    }
    cw_edge_queue_init(&decoder->edges);
}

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

CW_INLINE uint32_t cw_sixteenths(uint32_t ticks, uint32_t pitch)
{
    return (CW_SIXTEENTHS * cw_least(ticks, CW_STALL_TICKS)) / cw_greatest(pitch, 1u);
}

#endif
