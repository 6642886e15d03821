import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.rewriting import kernel_of, recipe_of, rewrite

from mapo.errors import InputError, MapoError, UnsupportedError
from mapo.rewrite import Constraints, apply_recipe, legal_steps, parse_recipe
from mapo.rewrite.steps import COMMANDS, CopyToShared, Cudaize, SizedLoop

CLEAN = "mapo recipe 1\ncudaize x=col:32 y=row:8\ncopy_to_shared a pad=1\n"
PRODUCT = kernel_of("""\
// mapo: --grid ceil(n/32),ceil(n/8) --block 32,8 --arg n=64
__global__ void product(const float* a, float* c, int n) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < n && col < n)
        for (int p = 0; p < n; ++p) c[row * n + col] += a[row * n + p] * a[p * n + col];
}
""")


def test_a_step_is_a_command_with_words_and_settings():
    assert parse_recipe(CLEAN).steps == (
        Cudaize(x=SizedLoop("col", 32), y=SizedLoop("row", 8)),
        CopyToShared("a", pad=1),
    )
    assert str(parse_recipe(CLEAN)) == CLEAN


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        "# für die Transponierte\n\n" + CLEAN.replace("\n", "  # why\n\n"),
        CLEAN.replace(" ", "\t").rstrip(),
        "".join(f"//   {line}\n" for line in CLEAN.splitlines()),
    ],
)
def test_the_way_a_recipe_was_saved_does_not_matter(saved):
    assert parse_recipe(saved) == parse_recipe(CLEAN)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("", InputError, "r.txt: a recipe starts with the line 'mapo recipe 1'"),
        ("\nrestrict", InputError, "r.txt:2: a recipe starts with"),
        ("mapo recipe 2\nwarp_specialize", UnsupportedError, "r.txt:1: this recipe is of version 2"),
        ("mapo recipe 1\n\n__import__('os')", InputError, "r.txt:3: cannot read"),
        ("mapo recipe 1\nx=1", InputError, "r.txt:2: cannot read 'x=1'"),
        ("mapo recipe 1\npad a every=1 every=2", InputError, "r.txt:2: every is set twice"),
        ("mapo recipe 1\n" + "restrict\n" * 101, UnsupportedError, "r.txt:102: a recipe has at most 100"),
    ],
)
def test_bad_text_is_refused_with_its_line(text, error, message):
    with pytest.raises(error) as refused:
        parse_recipe(text, "r.txt")
    assert str(refused.value).startswith(message)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("tyle p=8", "<recipe>:2: there is no command tyle .the commands are: accumulate, "),
        ("coarsen row", r"<recipe>:2: .* the form is 'coarsen LOOP FACTOR \[run=N\]'"),
        ("coarsen row 2 program=1", "the form is"),
        ("tile_by_index p=many", "<recipe>:2: .* many is not a whole number"),
    ],
)
def test_a_step_that_does_not_fit_its_command_shows_the_form(step, message):
    with pytest.raises(InputError, match=message):
        rewrite(PRODUCT, step)


@settings(max_examples=200)
@given(st.text(st.sampled_from("ab1 =:@#\n\r\t/-é\0(")))
def test_any_text_is_refused_or_survives_printing(text):
    try:
        recipe = parse_recipe("mapo recipe 1\n" + text)
    except InputError as error:
        assert error.location.line >= 2
    else:
        assert parse_recipe(str(recipe)) == recipe


NAMES = st.sampled_from(["a", "c", "p", "p0", "p@2", "row", "col", "n", "a_row_tile", "turn", "nothing"])
NUMBERS = st.sampled_from(["-1", "0", "1", "2", "3", "4", "32", "64", "4096", "9" * 30])
KEYS = st.sampled_from(["x", "y", "z", "p", "row", "run", "pad", "width", "along", "size", "copies", "every"])
VALUES = NUMBERS | NAMES | st.builds("{}:{}".format, NAMES, NUMBERS)
STEPS = st.builds(
    lambda *words: " ".join(filter(None, words)),
    st.sampled_from(sorted(COMMANDS)),
    NAMES | st.none(),
    NUMBERS | NAMES | st.none(),
    st.builds("{}={}".format, KEYS, VALUES) | st.none(),
)
OPENINGS = [
    "",
    "cudaize x=col:32 y=row:4",
    "copy_to_registers c\ncudaize y=col:2 z=row:1",
    "cudaize x=col:8 y=row:8\ncoarsen col 4\ntile_by_index p=4",
    "cudaize x=col:8 y=row:8\ntile_by_index p=4\ncopy_to_shared a width=4",
]


@settings(max_examples=600)
@given(st.sampled_from(OPENINGS), STEPS)
def test_any_step_is_applied_or_refused_with_a_message(opening, step):
    try:
        recipe = parse_recipe(f"mapo recipe 1\n{opening}\n{step}")
        assert parse_recipe(str(recipe)) == recipe
        assert "product(" in apply_recipe(PRODUCT, recipe, Constraints()).definition
    except MapoError as error:
        assert error.message.startswith("cannot ")


def next_steps(prefix, *commands, **forbidden):
    found = legal_steps(PRODUCT, recipe_of(prefix), Constraints(**forbidden), commands or COMMANDS)
    return list(map(str, found))


def test_the_legal_steps_follow_the_prefix():
    commands = ("copy_to_registers", "coarsen", "prefetch", "reduce")
    assert next_steps("", *commands) == ["copy_to_registers c"]
    assert "cudaize x=col:32 y=row:8" in next_steps("copy_to_registers c", "cudaize")
    rows = "copy_to_registers c; cudaize y=col:2 z=row:1"
    assert "reduce p x=32" in next_steps(rows, "reduce")
    assert next_steps(rows, "reduce", "cudaize", keep_order=True) == []
    tiled = "copy_to_registers c; cudaize x=col:8 y=row:8; tile_by_index p=8"
    assert next_steps(tiled, "prefetch") == []
    assert next_steps(f"{tiled}; copy_to_shared a", "prefetch") == ["prefetch p"]


def test_every_legal_step_can_be_read_back_and_applied():
    prefix = "cudaize x=col:32 y=row:4"
    found = next_steps(prefix)
    assert len({step.split()[0] for step in found}) > 10
    for step in found[::7]:
        assert "product(" in rewrite(PRODUCT, f"{prefix}; {step}").definition
