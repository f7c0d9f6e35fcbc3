import doctest
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import estoc
from estoc import Layout
from estoc.layout import column_major, concat, row_major

NESTED = Layout("(4,(2,3)):(2,(1,8))")
TILE = Layout("(4,8):(8,1)")


def test_parts_and_offsets():
    assert Layout((4, (2, 3)), (2, (1, 8))) == NESTED != TILE
    assert (NESTED.shape, NESTED.stride) == ((4, (2, 3)), (2, (1, 8)))
    assert (NESTED.rank, NESTED.size, NESTED.cosize) == (2, 24, 24)
    assert NESTED(13) == NESTED(1, 3) == NESTED((1, (1, 1))) == 11
    assert (Layout("(4):(1)").shape, Layout(4).shape) == ((4,), 4)
    assert NESTED.slice(2, None) == (Layout("((2,3)):((1,8))"), 4)
    assert repr(TILE) == "Layout('(4,8):(8,1)')"


@pytest.mark.parametrize(
    ("layout", "text"),
    [
        (row_major(4, 8), "(4,8):(8,1)"),
        (column_major(4, 8), "(4,8):(1,4)"),
        (concat(TILE.mode(1), Layout(3, 32)), "(8,3):(1,32)"),
        (NESTED.flatten(), "(4,2,3):(2,1,8)"),
        (NESTED.flatten().group(0, 2), "((4,2),3):((2,1),8)"),
        (TILE.select(1, 0), "(8,4):(1,8)"),
        (Layout((4, (2, 3))).coalesce(), "24:1"),
        (Layout((4, (2, 3))).coalesce_modes(), "(4,6):(1,4)"),
        (Layout("(10,2):(16,4)").compose(Layout("(3,4):(1,5)")), "(3,(2,2)):(16,(80,4))"),
        (Layout(4, 2).complement(24), "(2,3):(1,8)"),
        (TILE.right_inverse(), "(8,4):(4,1)"),
        (TILE.left_inverse(), "(8,4):(4,1)"),
        (Layout(12).logical_divide(4), "(4,3):(1,4)"),
        (TILE.zipped_divide([2, Layout(4, 2)]), "((2,4),(2,2)):((8,2),(16,1))"),
        (TILE.tiled_divide((2, 4)), "((2,4),2,2):((8,1),16,4)"),
        (Layout(4).logical_product(Layout(3)), "(4,3):(1,4)"),
        (Layout((2, 2)).blocked_product(Layout((3, 5))), "((2,3),(2,5)):((1,4),(2,12))"),
        (Layout((2, 2)).raked_product(Layout((3, 5))), "((3,2),(5,2)):((4,1),(12,2))"),
        (TILE.recast(16, 32), "(4,4):(4,1)"),
    ],
)
def test_algebra(layout, text):
    assert str(layout) == text


def test_a_swizzle_removes_bank_conflicts():
    plain = row_major(32, 64)
    swizzled = plain.swizzled(3, 3, 3)
    assert swizzled == Layout("compose(swizzle(3,3,3), row_major(32,64))")
    assert (swizzled.swizzle, swizzled(1, 0)) == ((3, 3, 3), 72)
    assert [layout.bank_conflicts(16, 8).ways for layout in (plain, swizzled)] == [8, 1]


def test_refusals_name_the_rule():
    with pytest.raises(ValueError, match="^" + re.escape("compose((4,6,8):(2,3,5), 6:3): a composition must step")):
        Layout("(4,6,8):(2,3,5)").compose(Layout(6, 3))
    with pytest.raises(ValueError, match="column 5: expected"):
        Layout("(4,8")
    with pytest.raises(ValueError, match="gives 32, but it must give a layout"):
        Layout("size(row_major(4,8))")
    with pytest.raises(TypeError, match=r"an argument is 1\.5"):
        TILE(1.5)


def test_notebooks_get_a_picture_of_every_offset():
    def offsets(layout):
        return [int(node.text) for node in ElementTree.fromstring(layout._repr_svg_()) if node.get("fill") == "black"]

    assert offsets(TILE) == list(range(32))
    assert offsets(Layout(1 << 40, 2)) == list(range(0, 128, 2))


def test_the_manuals_session():
    manual = Path(__file__).parents[2] / "docs" / "python.md"
    results = doctest.testfile(str(manual), module_relative=False, globs={"estoc": estoc})
    assert results.attempted > results.failed == 0
