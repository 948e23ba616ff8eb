/* The sample ring: the ADC's latest samples, and which of them can be trusted.
 *
 * Each block comes with its time, so every loss shows. The ring remembers one loss. What follows it is distrusted for
 * as long as the ring holds any of the loss, and a further loss in that time just prolongs it.
 */
#ifndef CW_RING_H
#define CW_RING_H

#include "cw_engine_tables.h"
#include "cw_engine_types.h"

#define CW_RING_TICKS (CW_RING_SAMPLES * CW_TICKS_PER_SAMPLE)

/* No time is kept for longer than this, or it would come round again as the timer wraps. */
#define CW_MEMORY_TICKS (2u * CW_RING_TICKS)

CW_INLINE void cw_ring_init(cw_ring *ring)
{
    ring->blocks = 0u;
    ring->next_time = 0u;
    ring->head = 0u;
    ring->sampled_from = 0u;
    ring->lost_from = 0u;
    ring->trusted_from = 0u;
}

#if CW_DSP
/* Copies whole rounds of 16 samples, and at least one. Either end may be known to be aligned to four bytes. */
CW_INLINE void cw_ring_rounds(int16_t *to, const int16_t *from, uint32_t count, bool to_aligned, bool from_aligned)
{
    const int16_t *end = &from[count];
    const int16_t *source = from;
    int16_t *target = to;

    CW_ROLLED
    do {
        int32_t pairs[8];
        source = from_aligned ? cw_load_eight(pairs, source) : cw_load_eight_unaligned(pairs, source);
        if (to_aligned) {
            target = cw_store_eight(target, pairs);
        } else {
            CW_UNROLL
            for (uint32_t i = 0u; i < 8u; i++) {
                ((volatile cw_unaligned_pair *)target)[i] = pairs[i];
            }
            target = &target[16];
            CW_OPAQUE(target);
        }
    } while (source != end);
}
#endif

CW_INLINE void cw_ring_put(int16_t *to, const int16_t *from, uint32_t count, uint32_t stride)
{
    uint32_t done = 0u;

#if CW_DSP
    if ((stride == 1u) && (count >= 16u)) {
        done = count - (count % 16u);
        if (((uintptr_t)from % 4u) != 0u) {
            cw_ring_rounds(to, from, done, false, false);
        } else if (((uintptr_t)to % 4u) != 0u) {
            cw_ring_rounds(to, from, done, false, true);
        } else {
            cw_ring_rounds(to, from, done, true, true);
        }
    }
#endif
    CW_ROLLED
    for (uint32_t i = done; i < count; i++) {
        ((volatile int16_t *)to)[i] = from[i * stride]; /* or compilers would call the C library */
    }
}

/* Appends fewer samples than the ring holds, and repeats its first CW_TAPS after its end. */
CW_INLINE void cw_ring_write(int16_t *samples, uint32_t head, const int16_t *from, uint32_t count)
{
    uint32_t done = 0u;
    uint32_t at = head;

    CW_ROLLED
    while (done < count) {
        const uint32_t taken = cw_least(count - done, CW_RING_SAMPLES - at);
        cw_ring_put(&samples[at], &from[done * CW_CHANNELS], taken, CW_CHANNELS);
        if (at < CW_TAPS) {
            cw_ring_put(&samples[CW_RING_SAMPLES], samples, CW_TAPS, 1u);
        }
        done += taken;
        at = 0u;
    }
}

/* Notes any loss before a block that starts at `time`, and gives the number of samples to leave room for. */
CW_INLINE uint32_t cw_ring_note_loss(cw_ring *ring, uint32_t time)
{
    const uint32_t expected = ring->next_time;
    const uint32_t lost_ticks = time - expected; /* very large if the block is early */
    uint32_t lost_samples = 0u;

    if ((ring->blocks == 0u) || (lost_ticks > CW_RING_TICKS) || ((lost_ticks % CW_TICKS_PER_SAMPLE) != 0u)) {
        /* Nothing in the ring is of use, however long the pause was. */
        ring->sampled_from = time;
        ring->lost_from = time;
        ring->trusted_from = time;
    } else if (lost_ticks > 0u) {
        const uint32_t trusted_from = ring->trusted_from;

        if (!cw_is_before(expected, trusted_from)) {
            ring->sampled_from = trusted_from;
            ring->lost_from = expected;
        }
        ring->trusted_from = time + CW_RING_TICKS;
        lost_samples = lost_ticks / CW_TICKS_PER_SAMPLE;
    } else {
        /* the block follows on */
    }
    return lost_samples;
}

CW_INLINE void cw_ring_add_block(cw_ring *ring, const int16_t *block, uint32_t count, uint32_t time)
{
    const uint32_t kept = cw_least(count, CW_RING_SAMPLES - 1u);
    const uint32_t skipped = count - kept;
    const uint32_t lost = cw_ring_note_loss(ring, time);
    const uint32_t head = (ring->head + skipped + lost) % CW_RING_SAMPLES;
    const uint32_t next_time = time + (count * CW_TICKS_PER_SAMPLE);
    const uint32_t oldest = next_time - CW_MEMORY_TICKS;

    for (uint32_t channel = 0u; channel < CW_CHANNELS; channel++) {
        cw_ring_write(ring->samples[channel], head, &block[(skipped * CW_CHANNELS) + channel], kept);
    }
    ring->sampled_from = cw_latest(ring->sampled_from, oldest);
    ring->lost_from = cw_latest(ring->lost_from, oldest);
    ring->trusted_from = cw_latest(ring->trusted_from, oldest);
    ring->head = (head + kept) % CW_RING_SAMPLES;
    ring->next_time = next_time;
    ring->blocks = cw_greatest(ring->blocks + 1u, 1u); /* 0 stands for none so far */
}

/* Where the ring stands, as of one moment. */
typedef struct {
    uint32_t next_time;
    uint32_t head;
} cw_ring_end;

CW_INLINE cw_ring_end cw_ring_end_of(const cw_ring *ring)
{
    cw_ring_end end;

    end.next_time = ring->next_time;
    end.head = ring->head;
    if (end.next_time != ring->next_time) { /* a block came between the two */
        end.next_time = ring->next_time;
        end.head = ring->head;
    }
    return end;
}

/* Whether the samples from the time `origin` to the time `end` all arrived, and are still in the ring. */
CW_STAGE cw_status cw_ring_status(const cw_ring *ring, uint32_t origin, uint32_t end)
{
    const uint32_t next_time = ring->next_time;
    const uint32_t sampled_from = ring->sampled_from;
    const uint32_t lost_from = ring->lost_from;
    const uint32_t trusted_from = ring->trusted_from;
    const uint32_t age = next_time - origin;
    const bool touches_loss = !cw_is_before(end, lost_from) && cw_is_before(origin, trusted_from);
    cw_status status = CW_OK;

    if (age > CW_MEMORY_TICKS) {
        const bool remembers_loss = trusted_from != (next_time - CW_MEMORY_TICKS);
        status = remembers_loss ? CW_MISSING_SAMPLES : CW_POLLED_LATE;
    } else if (touches_loss || cw_is_before(origin, sampled_from)) {
        status = CW_MISSING_SAMPLES;
    } else if (age > CW_RING_TICKS) {
        status = CW_POLLED_LATE;
    } else {
        /* all there */
    }
    return status;
}

#endif
