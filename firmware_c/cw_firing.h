/* The firing whose record is being made, span by span. See cw_engine.h. */
#ifndef CW_FIRING_H
#define CW_FIRING_H

#include "cw_teeth_state.h"

/* Begins the record if this is the firing's first span, and measures the speed if it is the one to do so. */
CW_STAGE void cw_enter_span(cw_engine *engine, const cw_span *span)
{
    if (span->opens_firing) {
        cw_begin_firing(&engine->state, span->cylinder);
#if CW_HAS_ADC
        for (uint32_t channel = 0u; channel < CW_CHANNELS; channel++) {
            engine->probed[channel].bends = 0;
            engine->probed[channel].steps = 0;
        }
#endif
    }
    if (span->speed_teeth > 0u) {
        const cw_decoder *decoder = &engine->decoder;
        const uint32_t duration = decoder->last_time - cw_tooth_time(decoder, span->speed_teeth - 1u);
        const uint32_t divisor = cw_greatest(duration >> CW_SPEED_SHIFT, 1u);

        engine->rpm = (uint16_t)cw_least((span->ticks_at_one_rpm + (divisor / 2u)) / divisor, UINT16_MAX);
        cw_set_firing_rpm(&engine->state, engine->rpm);
    }
}

/* Cycles may pass uncounted while the synchronisation is lost. The firing's later spans would then be another's. */
CW_INLINE void cw_abandon_firing(cw_engine *engine)
{
    if (engine->firing_status == CW_OK) {
        engine->firing_status = CW_TOOTH_FAULT;
    }
}

#endif
