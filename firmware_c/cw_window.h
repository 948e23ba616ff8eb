/* A window that slides along a sequence whose channels are innermost, for convolution and pooling. */
#ifndef CW_WINDOW_H
#define CW_WINDOW_H

#include "cw_arith.h"

typedef struct {
    uint32_t length;
    uint32_t channels;
    uint32_t places; /* at which the window stops */
    uint32_t taps;
    uint32_t stride;
    uint32_t dilation;
    uint32_t before; /* padding */
} cw_window;

/* Before the start this wraps, and so lies past the end too. */
CW_INLINE uint32_t cw_window_at(const cw_window *window, uint32_t place, uint32_t tap)
{
    return ((place * window->stride) + (tap * window->dilation)) - window->before;
}

CW_INLINE int32_t cw_window_holds(const cw_window *window, uint32_t at)
{
    const uint32_t last = ((window->places - 1u) * window->stride) + ((window->taps - 1u) * window->dilation);

    return (((window->before == 0u) && (last < window->length)) || (at < window->length)) ? 1 : 0;
}

#endif
