"""The only module that knows emlearn. It writes the C of trees that each vote for one class."""

import re
import warnings
from collections.abc import Sequence

import numpy as np


def tree_functions(
    name: str, nodes: Sequence[Sequence[int]], roots: Sequence[int], inputs: int, classes: int
) -> str:
    """A function `<name>_tree_<i>(features, count)` for each root.

    A node is its column, the highest input that goes left, and two links: a node, or -1 - a class.
    """
    # Importing emlearn makes NumPy raise on every underflow, for the whole process.
    with np.errstate(), warnings.catch_warnings(action="ignore"):
        from emlearn.trees import generate_c_inlined

    # emlearn writes `x < t` where a tree means `x <= t`.
    forest = (
        [[column, highest + 1, *links] for column, highest, *links in nodes],
        roots,
        list(range(classes)),
    )
    source = generate_c_inlined(
        forest, name, inputs, classes, leaf_bits=0, dtype="int32_t", include_proba=False
    )
    # We count the votes: emlearn's own function is global, calls memset and gives no confidence.
    trees = source[source.index("static inline") : source.index(f"int32_t {name}_predict(")]
    trees = re.sub(
        r"features_length\) \{", "features_length) {\n(void)features; (void)features_length;", trees
    )
    return "\n".join(re.sub(r"^ {8}", "", line) for line in trees.splitlines() if line.strip())
