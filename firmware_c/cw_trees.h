/* Decision trees from tables, in preorder: a split's left child follows it.
 *
 * A node is two words. A split holds its threshold, then (distance to its right child << bits) + column;
 * it goes left when the input is at most the threshold. A leaf holds the place of its values, then 0.
 */
#ifndef CW_TREES_H
#define CW_TREES_H

#include "cw_arith.h"

CW_INLINE int32_t cw_tree_leaf(const int32_t *root, const int32_t *in, uint32_t bits)
{
    const int32_t *node = root;

    while (node[1] != 0) {
        const uint32_t link = (uint32_t)node[1];
        const uint32_t column = link & (((uint32_t)1u << bits) - 1u);
        node = (in[column] <= node[0]) ? &node[2] : &node[2u * (link >> bits)];
    }
    return node[0];
}

/* Adds each tree's `width` leaf values to the sums. A tree is two words: its root, and its first sum.
 * With a width of 1 a leaf holds the value itself.
 */
CW_INLINE void cw_trees(int32_t *sums, const int32_t *in, const int32_t *trees, uint32_t count,
                        const int32_t *nodes, uint32_t bits, const int32_t *values, uint32_t width)
{
    CW_ROLLED
    for (uint32_t tree = 0u; tree < count; tree++) {
        const int32_t leaf = cw_tree_leaf(&nodes[2 * trees[2u * tree]], in, bits);
        int32_t *sum = &sums[trees[(2u * tree) + 1u]];
        if (width == 1u) {
            sum[0] += leaf;
        } else {
            for (uint32_t i = 0u; i < width; i++) {
                sum[i] += values[(uint32_t)leaf + i];
            }
        }
    }
}

#endif
