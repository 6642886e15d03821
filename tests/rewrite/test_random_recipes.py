from random import Random

from hypothesis import given, note, settings
from hypothesis import strategies as st
from support.random_nests import random_kernel, random_recipe
from support.rewriting import assert_equivalent, kernel_of, rewritten_kernel

# Odd, whole vectors, whole vectors behind misaligned pointers, and less than a tile with empty loops.
TRIALS = [((13, 71, 11), 0), ((36, 72, 12), 0), ((12, 44, 8), 1), ((2, 1, 0), 0)]


@settings(max_examples=16)
@given(st.integers(0, 2**32))
def test_a_legal_recipe_changes_no_result(seed):
    random = Random(seed)
    original = kernel_of(random_kernel(random))
    recipe = random_recipe(random, original)
    candidate = rewritten_kernel(original, recipe)
    note(f"{original.source.text}\n{recipe}\n{candidate.source.text}")
    for (m, n, k), offset in TRIALS:
        assert_equivalent(original, candidate, {"m": m, "n": n, "k": k}, offset)
