"""Dependences, against an enumeration of every pair of iterations."""

from itertools import combinations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.rewriting import kernel_of

from mapo.frontends import read_kernel
from mapo.rewrite.dependences import (
    carried_dependence,
    independence,
    interchange_dependence,
    may_overlap,
)
from mapo.rewrite.ir import Array, Assign, Element, Header, If, Loop, Name, Program
from mapo.rewrite.ir.accesses import accesses
from mapo.rewrite.ir.build import add, binary, integer, multiply
from mapo.rewrite.ir.printing import format_expression
from mapo.rewrite.ir.traversal import loops
from mapo.rewrite.ir.types import INT
from mapo.rewrite.lifting import lift

ROW, COLUMN = Name("i", INT), Name("j", INT)
FORMS = st.tuples(st.integers(-3, 3), st.integers(-3, 3), st.integers(-4, 4), st.sampled_from(["", "/", "%"]))


def subscript(form):
    linear = add(multiply(form[0], ROW), multiply(form[1], COLUMN), form[2])
    return binary(form[3], linear, 3) if form[3] else linear


def element_at(form, i, j):
    linear = form[0] * i + form[1] * j + form[2]
    return {"": linear, "/": int(linear / 3), "%": linear - 3 * int(linear / 3)}[form[3]]


@settings(max_examples=100)
@given(FORMS, FORMS, st.integers(1, 5), st.integers(1, 2), st.booleans(), st.booleans())
def test_affine_answers_are_exact(written, read, size, step, is_triangle, is_guarded):
    copy = Assign(*(Element("a", (subscript(form),), INT) for form in (written, read)))
    body = (If(binary("!=", ROW, COLUMN), (copy,)),) if is_guarded else (copy,)
    inner = Loop(COLUMN, ROW if is_triangle else integer(0), integer(size), body, integer(step))
    outer = Loop(ROW, integer(0), integer(size), (inner,))
    program = Program("k.cu", Header("", (0, 0)), (), (Array("a", INT),), (outer,))

    points = [
        (i, j) for i in range(size) for j in range(i * is_triangle, size, step) if not is_guarded or i != j
    ]
    conflicts = [
        (early, late)
        for early, late in combinations(points, 2)
        for first, second in product((written, read), repeat=2)
        if (first is written or second is written) and element_at(first, *early) == element_at(second, *late)
    ]
    assert bool(carried_dependence(program, outer)) == any(a[0] != b[0] for a, b in conflicts)
    assert bool(carried_dependence(program, inner)) == any(a[0] == b[0] for a, b in conflicts)
    assert bool(interchange_dependence(program, outer, inner)) == any(a[1] > b[1] for a, b in conflicts)


@pytest.fixture
def lifted(write):
    def program(body, options=""):
        text = f"""struct Point {{ float x, y; }};
        // mapo: --grid 1 --block 1 --arg n=8 --arg m=8 --arg pitch=10 {options}
        __global__ void k(float* a, float* b, Point* p, const int* to, int n, int m, int pitch) {{
        {body} }}"""
        return lift(read_kernel(write(text))).as_written

    return program


BOTH = "for (int i = 0; i < n; ++i) for (int j = 0; j < m; ++j) "
ONE = "for (int i = 0; i < n; ++i) "


@pytest.mark.parametrize(
    ("body", "carried"),
    [
        (BOTH + "a[i * m + j] += 1;", ""),
        (BOTH + "a[j * n + i] += 1;", ""),
        (BOTH + "a[i * (m + 1) + j + 1] += 1;", ""),
        (BOTH + "a[i * m + m - 1 - j] += 1;", ""),
        (BOTH + "a[i * m + j] = a[(i + 1) * m + j];", "i"),
        (BOTH + "a[i * m + j] = a[i * m + j + 1];", "i j"),  # a row's last element reads the next row
        (BOTH + "if (j + 1 < m) a[i * m + j] = a[i * m + j + 1];", "j"),
        (BOTH + "a[i * n + j] += 1;", "i"),  # m may be above n
        (BOTH + "for (int z = 0; z < pitch; ++z) a[(i * m + j) * pitch + z] += 1;", ""),
        (BOTH + "a[to[i] + j] += 1;", "i"),
        (BOTH + "a[i] += b[j];", "j"),
        (BOTH + "atomicAdd(&a[to[j]], 1.0f);", ""),
        (ONE + "a[i] = a[i + n];", ""),
        (ONE + "a[i] = a[i + m];", "i"),
        (ONE + "p[i].x = p[i + 1].y;", ""),
        (ONE + "p[i].x = p[i + 1].x;", "i"),
        (ONE + "{ float own[2]; own[0] = b[i]; a[i] = own[0]; }", ""),
        (ONE + "{ int at = i; if (b[i] > 0) at = 0; a[at] = 1; }", "i"),
        (ONE + "do a[i] += 1; while (a[i] < 0);", "i"),
        (ONE + "{ a[i] = 1; __syncthreads(); }", "i"),
        ("for (unsigned i = 0; i < n; ++i) if (i - 1 >= 8u) a[i / 9] = 1;", "i"),
        ("if (m >= n) { m = 1; " + ONE + "a[i] = a[i + m]; }", "i"),
    ],
)
def test_which_loops_carry_a_dependence(lifted, body, carried):
    program = lifted(body)
    assert [
        loop.index.name for loop in loops(program.body) if carried_dependence(program, loop)
    ] == carried.split()


def test_a_dependence_names_its_lines(lifted):
    program = lifted(ONE + "{\n b[i] = a[i - 1];\n a[i] = 2 * b[i]; }")
    dependence = carried_dependence(program, program.body[0])
    assert str(dependence) == "line 5 reads a[i - 1], which line 6 writes in an earlier iteration of i"
    assert dependence.line == 5


@pytest.mark.parametrize(("options", "is_carried"), [("", False), ("--arg b=a", True)])
def test_pointers_overlap_only_where_the_options_say_so(lifted, options, is_carried):
    program = lifted(ONE + "a[i] = b[i + 1];", options)
    assert bool(carried_dependence(program, program.body[0])) == is_carried


@pytest.mark.parametrize(("pitch", "assumed"), [(10, ["m <= pitch"]), (7, None)])
def test_a_pitch_is_assumed_wide_enough_only_if_it_is_so_now(lifted, pitch, assumed):
    program = lifted(BOTH + "a[i * pitch + j] += 1;")
    dependence, facts = independence(program, program.body[0], {"n": 8, "m": 8, "pitch": pitch})
    assert (None if dependence else list(map(format_expression, facts))) == assumed


def test_overlap_within_one_iteration(lifted):
    program = lifted(ONE + "a[i] = a[i + 1];")
    read, written = accesses(program.body)
    assert may_overlap(program, read, written)
    assert not may_overlap(program, read, written, within=program.body)


@pytest.mark.parametrize(("guard", "is_carried"), [("x < nx && y < ny", False), ("x < 8 && y < 8", True)])
def test_planes_are_apart_once_their_sides_are_known_to_be_positive(guard, is_carried):
    text = f"""// mapo: --grid 1,1 --block 8,8 --arg nx=8 --arg ny=8 --arg nz=4
__global__ void planes(float* v, int nx, int ny, int nz) {{
    int x = blockIdx.x * 8 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
    if ({guard}) for (int z = 0; z < nz; ++z) v[(z * ny + y) * nx + x] = z;
}}"""
    nest = lift(kernel_of(text)).nest
    assert bool(carried_dependence(nest, loops(nest.body)[-1])) == is_carried  # with nx = 0 it is
