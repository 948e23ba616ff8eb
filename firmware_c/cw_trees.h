/* Decision trees from tables.
 *
 * A split has a threshold and three links: its column, and where to go when the input is at most the threshold
 * or else. A link of 0 or more is a split of the same tree; one below is a row of leaf values, from -1 down.
 */
#ifndef CW_TREES_H
#define CW_TREES_H

#include "cw_arith.h"

typedef struct {
    const int32_t *trees; /* for each: its first split, the link to its root, and the first sum that it adds to */
    const int32_t *thresholds;
    const int16_t *narrow_links; /* one of the two is null */
    const int32_t *wide_links;
    const int32_t *leaves;
    uint32_t count;
    uint32_t width; /* values a leaf */
} cw_forest;

CW_INLINE int32_t cw_tree_link(const cw_forest *forest, int32_t place)
{
    return (forest->narrow_links != CW_NULL) ? forest->narrow_links[place] : forest->wide_links[place];
}

CW_INLINE void cw_trees(int32_t *sums, const int32_t *in, const cw_forest *forest)
{
    CW_ROLLED
    for (uint32_t number = 0u; number < forest->count; number++) {
        const int32_t *tree = &forest->trees[3u * number];
        const int32_t first = tree[0];
        int32_t link = tree[1];

        while (link >= 0) {
            const int32_t split = first + link;
            const int32_t side = (in[cw_tree_link(forest, 3 * split)] <= forest->thresholds[split]) ? (int32_t)1 : (int32_t)2;
            link = cw_tree_link(forest, (3 * split) + side);
        }
        const int32_t row = -1 - link;
        for (uint32_t i = 0u; i < forest->width; i++) {
            sums[(uint32_t)tree[2] + i] += forest->leaves[((uint32_t)row * forest->width) + i];
        }
    }
}

#endif
