/* The engine's ADC: it watches that samples still come, and resamples those of a span into the record. */
#ifndef CW_ENGINE_ADC_H
#define CW_ENGINE_ADC_H

#include "cw_firing.h"
#include "cw_resample.h"
#include "cw_ring.h"

/* How far the filter looks past the time of its output. */
#define CW_REACH_TICKS ((CW_TAPS / 2u) * CW_TICKS_PER_SAMPLE)

CW_CODE_SECTION void cw_engine_samples(cw_engine *engine, const int16_t *block, uint32_t count, uint32_t time)
{
    cw_ring_add_block(&engine->ring, block, count, time);
}

/* The ADC has stopped once an edge comes far from its time. It must be remembered, because the timer wraps. */
CW_INLINE void cw_watch_adc(cw_engine *engine)
{
    const uint32_t edges = engine->decoder.edges.written;
    const uint32_t edge_time = cw_newest_edge_time(&engine->decoder.edges);
    const uint32_t adc_time = engine->ring.next_time;
    const uint32_t blocks = engine->ring.blocks;
    const bool is_far = ((edge_time - adc_time) + CW_MEMORY_TICKS) > (2u * CW_MEMORY_TICKS);

    if (blocks != engine->adc.blocks_seen) {
        engine->adc.is_running = true;
    } else if ((edges != engine->adc.edges_seen) && is_far) {
        engine->adc.is_running = false;
    } else {
        /* no news */
    }
    engine->adc.blocks_seen = blocks;
    engine->adc.edges_seen = edges;
}

/* By the ADC's clock, the next edge is overdue. */
CW_INLINE bool cw_has_stalled(const cw_engine *engine)
{
    const uint32_t adc_time = engine->ring.next_time;
    const uint32_t edge_time = cw_newest_edge_time(&engine->decoder.edges);

    return engine->adc.is_running && cw_is_before(edge_time + CW_STALL_TICKS + CW_DELAY_TICKS, adc_time);
}

/* `anchor` is the time of the sample at or before the first tooth, and `index` its first tap's place in the ring. */
CW_INLINE void cw_resample_piece(int16_t *out, const cw_engine *engine, const cw_piece *piece, uint32_t anchor,
                                 uint32_t index)
{
    /* The limits never bite, but make it plain that the ring is never left. */
    const uint32_t to = cw_least(cw_tooth_time(&engine->decoder, piece->to_age) - anchor, CW_RING_TICKS - 1u);
    const uint32_t from = cw_least(cw_tooth_time(&engine->decoder, piece->from_age) - anchor, to);
    const uint32_t start = cw_place_of(from, CW_RING_TICKS, CW_TICKS_PER_SAMPLE);
    const uint32_t length = cw_place_of(to, CW_RING_TICKS, CW_TICKS_PER_SAMPLE) - start;
    const uint32_t first_place = (index << CW_PLACE_BITS) + start + cw_part_of(length, piece->first_share);
    const uint32_t step = cw_part_of(length, piece->step_share);

    for (uint32_t channel = 0u; channel < CW_CHANNELS; channel++) {
        cw_resample(&out[channel], CW_CHANNELS, piece->count, engine->ring.samples[channel], CW_RING_SAMPLES,
                    first_place, step, CW_FILTERS, CW_TAPS);
    }
}

/* Each call of feed has its cost, so it gets as many pieces at once as fit the block. */
CW_STAGE void cw_feed_window(cw_engine *engine, const cw_span *span, uint32_t anchor, uint32_t index)
{
    int16_t block[((CW_FED_AT_ONCE + CW_INTERPOLATED_AT_ONCE) - 1u) * CW_CHANNELS] CW_ALIGNED;
    uint32_t filled = 0u;

    (void)cw_seek(&engine->state, span->first_sample);
    for (uint32_t number = 0u; number < span->piece_count; number++) {
        const cw_piece *piece = &span->pieces[number];

        if ((filled + piece->count) > CW_FED_AT_ONCE) {
            (void)cw_feed(&engine->state, block, filled);
            filled = 0u;
        }
        cw_resample_piece(&block[filled * CW_CHANNELS], engine, piece, anchor, index);
        filled += piece->count;
    }
    (void)cw_feed(&engine->state, block, filled);
}

#if CW_READS_ROUGHNESS
/* Of the window so far. */
CW_STAGE void cw_give_roughness(cw_engine *engine, uint32_t index, uint32_t duration)
{
    const uint32_t stride = (duration / CW_TICKS_PER_SAMPLE) / CW_ROUGHNESS_PROBES;
    int32_t roughest = 0;

    for (uint32_t channel = 0u; channel < CW_CHANNELS; channel++) {
        const int16_t *samples = engine->ring.samples[channel];
        cw_probe_sums *sums = &engine->probed[channel];

        cw_probe_ring(sums, samples, CW_RING_SAMPLES, index, stride, CW_ROUGHNESS_PROBES);
        roughest = cw_larger(roughest, cw_roughness(sums));
    }
    (void)cw_set_roughness(&engine->state, &roughest);
}
#endif

/* Resamples a span into the record. False while its samples may still come. */
CW_INLINE bool cw_serve_samples(cw_engine *engine, const cw_span *span, uint32_t duration)
{
    /* The calibrated angle moves every sample by its share of the span's time. */
    const int64_t angle_share = (int64_t)cw_angle_centideg(&engine->state) * (int64_t)span->centideg_share;
    const uint32_t shift = (uint32_t)(int32_t)((angle_share * (int64_t)duration) >> CW_SHARE_BITS);
    const uint32_t last_tooth = engine->decoder.last_time;
    const uint32_t first = (last_tooth - duration) + shift;
    const uint32_t end = last_tooth + shift + CW_REACH_TICKS;
    const cw_ring_end ring_end = cw_ring_end_of(&engine->ring);
    bool is_served = true;

    if (engine->adc.is_running && cw_is_before(end, ring_end.next_time)) {
        const uint32_t samples_back = (((ring_end.next_time - first) - 1u) / CW_TICKS_PER_SAMPLE) + (CW_TAPS / 2u);
        const uint32_t origin = ring_end.next_time - (samples_back * CW_TICKS_PER_SAMPLE);

        engine->firing_status = cw_ring_status(&engine->ring, origin, end);
        if (engine->firing_status == CW_OK) {
            const uint32_t index = ((ring_end.head + CW_RING_SAMPLES) - samples_back) % CW_RING_SAMPLES;
            const uint32_t anchor = (origin + CW_REACH_TICKS) - CW_TICKS_PER_SAMPLE;

            cw_enter_span(engine, span);
#if CW_READS_ROUGHNESS
            if (span->is_window) {
                cw_give_roughness(engine, index, duration);
            }
#endif
            cw_feed_window(engine, span, anchor - shift, index);
            engine->firing_status = cw_ring_status(&engine->ring, origin, end); /* the ADC ran on meanwhile */
        }
    } else {
        /* The newest edge is the only other clock. It is never older than the last tooth, however long a pause. */
        const uint32_t waited = cw_newest_edge_time(&engine->decoder.edges) - last_tooth;
        const uint32_t deadline = end + CW_DELAY_TICKS;

        is_served = cw_is_before(deadline, last_tooth) || (waited > (deadline - last_tooth));
        if (is_served) {
            engine->firing_status = CW_MISSING_SAMPLES;
        }
    }
    return is_served;
}

#endif
