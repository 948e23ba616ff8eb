/* The queue of edges, which the capture interrupt fills and the tooth decoder empties. Its counters may wrap. */
#ifndef CW_EDGES_H
#define CW_EDGES_H

#include "cw_arith.h"
#include "cw_engine_types.h"

/* An edge's flags. */
#define CW_STARTS_CYCLE 1u
#define CW_FUEL_CUT 2u
#define CW_FUELLED 4u

CW_INLINE void cw_edge_queue_init(cw_edge_queue *edges)
{
    edges->written = 0u;
    edges->read = 0u;
    for (uint32_t slot = 0u; slot < CW_EDGE_SLOTS; slot++) {
        edges->times[slot] = 0u;
        edges->flags[slot] = 0u;
    }
}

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

#endif
