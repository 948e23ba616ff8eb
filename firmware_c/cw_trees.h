/* Decision trees from tables.
 *
 * Formats: thresholds are in the scale of their inputs. Sums are exact in 32 bits, in the scale of the leaves.
 *
 * A link of 0 or more is a split of the same tree. One below is a row of leaf values, from -1 down.
 */
#ifndef CW_TREES_H
#define CW_TREES_H

#include "cw_arith.h"

/* The entries of a tree in its table. */
#define CW_TREE_FIRST_SPLIT 0u
#define CW_TREE_ROOT 1u   /* a link */
#define CW_TREE_OUTPUT 2u /* the first sum that it adds to */
#define CW_TREE_ENTRIES 3u

/* The entries of a split in the table of links. */
#define CW_SPLIT_COLUMN 0
#define CW_SPLIT_LEFT 1 /* where to go when the input is at most the threshold */
#define CW_SPLIT_RIGHT 2
#define CW_SPLIT_ENTRIES 3

typedef struct {
    const int32_t *trees;
    const int32_t *thresholds;   /* one for each split */
    const int16_t *narrow_links; /* one of the two is null */
    const int32_t *wide_links;
    const int32_t *leaves;
    uint32_t count;              /* of trees */
    uint32_t width;              /* values a leaf */
} cw_forest;

CW_INLINE int32_t cw_split_entry(const cw_forest *forest, int32_t split, int32_t entry)
{
    const int32_t place = (CW_SPLIT_ENTRIES * split) + entry;

    return (forest->narrow_links != CW_NULL) ? forest->narrow_links[place] : forest->wide_links[place];
}

/* Adds to the sums the values of the leaf that the input reaches in each tree. */
CW_INLINE void cw_trees(int32_t *sums, const int32_t *in, const cw_forest *forest)
{
    CW_ROLLED
    for (uint32_t number = 0u; number < forest->count; number++) {
        const int32_t *tree = &forest->trees[CW_TREE_ENTRIES * number];
        const int32_t first = tree[CW_TREE_FIRST_SPLIT];
        int32_t link = tree[CW_TREE_ROOT];

        while (link >= 0) {
            const int32_t split = first + link;
            const int32_t value = in[cw_split_entry(forest, split, CW_SPLIT_COLUMN)];
            const int32_t threshold = forest->thresholds[split];
            const int32_t side = (value <= threshold) ? (int32_t)CW_SPLIT_LEFT : (int32_t)CW_SPLIT_RIGHT;
            link = cw_split_entry(forest, split, side);
        }
        const int32_t row = -1 - link;
        for (uint32_t i = 0u; i < forest->width; i++) {
            sums[(uint32_t)tree[CW_TREE_OUTPUT] + i] += forest->leaves[((uint32_t)row * forest->width) + i];
        }
    }
}

#endif
