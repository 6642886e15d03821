from hypothesis import given, settings
from hypothesis import strategies as st

from mapo.compiler import ptx


def flow_of(body):
    return ptx.control_flow(ptx.parse_ptx(f".entry k() {{ .reg .pred p; {body} }}"))


def test_the_arms_of_a_branch_meet_after_it():
    flow = flow_of("@p bra ELSE; nop; bra END; ELSE: nop; END: nop; ret;")
    assert [(block.start, block.stop) for block in flow.blocks] == [(0, 1), (1, 3), (3, 4), (4, 6)]
    assert flow.post_dominators == (3, 3, 3, None)


def test_arms_that_return_separately_never_meet():
    assert flow_of("@p bra OTHER; ret; OTHER: ret;").post_dominators[0] is None


def test_nested_loops_come_outer_first():
    flow = flow_of("nop; OUTER: nop; INNER: nop; @p bra INNER; @p bra OUTER; ret;")
    assert flow.loops == (ptx.Loop(1, frozenset({1, 2, 3}), (3,)), ptx.Loop(2, frozenset({2}), (2,)))
    assert flow.innermost_loops()[2].header == 2


def can_leave(flow, start, without):
    seen, pending = {without}, [start]
    while pending:
        if (block := pending.pop()) not in seen:
            seen.add(block)
            pending += flow.blocks[block].successors
    return any(flow.blocks[block].can_leave for block in seen - {without})


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.sampled_from(["@p bra L{}", "bra L{}", "@p ret", "nop"]), st.integers(0, 7)),
        min_size=8,
        max_size=8,
    )
)
def test_post_dominators_are_the_blocks_that_no_way_out_avoids(lines):
    flow = flow_of(
        " ".join(f"L{index}: {form.format(target)};" for index, (form, target) in enumerate(lines))
    )
    blocks = range(len(flow.blocks))
    for block in filter(lambda block: can_leave(flow, block, None), blocks):
        chain = [block]
        while (following := flow.post_dominators[chain[-1]]) is not None:
            chain.append(following)
        assert set(chain) == {other for other in blocks if not can_leave(flow, block, other)}
