/* A window that slides along a sequence whose channels are innermost, for convolution and pooling. */
#ifndef CW_WINDOW_H
#define CW_WINDOW_H

#include "cw_arith.h"

typedef struct {
    uint32_t length;   /* steps in the sequence */
    uint32_t channels; /* values at each step */
    uint32_t places;   /* how often the window stops */
    uint32_t taps;     /* steps that it holds */
    uint32_t stride;   /* steps from one place to the next */
    uint32_t dilation; /* steps from one tap to the next */
    uint32_t before;   /* steps of padding before the sequence */
} cw_window;

/* The step under a tap. Before the start this wraps, and so lies past the end too. */
CW_INLINE uint32_t cw_window_at(const cw_window *window, uint32_t place, uint32_t tap)
{
    return ((place * window->stride) + (tap * window->dilation)) - window->before;
}

/* 1 if a step lies in the sequence, and 0 in the padding. With no padding, the compiler drops the test. */
CW_INLINE int32_t cw_window_holds(const cw_window *window, uint32_t step)
{
    const uint32_t last = ((window->places - 1u) * window->stride) + ((window->taps - 1u) * window->dilation);

    return (((window->before == 0u) && (last < window->length)) || (step < window->length)) ? 1 : 0;
}

#endif
