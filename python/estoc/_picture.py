"""A table of offsets as SVG, small enough for a notebook."""

from collections.abc import Callable

MOST_ROWS = MOST_COLUMNS = 64
BANKS = 32

# In pixels.
CELL_HEIGHT = 22
LETTER_WIDTH = 8


def draw(title: str, rows: int, columns: int, offset_at: Callable[[int, int], int]) -> str:
    """Cells of one colour lie in one bank of shared memory, if elements are 32 bits wide."""
    shown_rows, shown_columns = min(rows, MOST_ROWS), min(columns, MOST_COLUMNS)
    if (shown_rows, shown_columns) != (rows, columns):
        title += f", the first {shown_rows}x{shown_columns} of {rows}x{columns}"
    cells = {(row, column): offset_at(row, column) for row in range(shown_rows) for column in range(shown_columns)}
    cell_width = LETTER_WIDTH * (max(len(str(max(cells.values()))), 2) + 1)

    def corner(row: int, column: int) -> tuple[int, int]:
        return cell_width * (column + 1), CELL_HEIGHT * (row + 2)

    def label(row: int, column: int, number: int, colour: str) -> str:
        x, y = corner(row, column)
        return f'<text x="{x + cell_width // 2}" y="{y + 15}" fill="{colour}" text-anchor="middle">{number}</text>'

    parts = [label(row, -1, row, "grey") for row in range(shown_rows)]
    parts += [label(-1, column, column, "grey") for column in range(shown_columns)]
    for (row, column), offset in cells.items():
        x, y = corner(row, column)
        hue = offset * 13 % BANKS * 360 // BANKS  # Neighbouring banks lie far apart on the colour wheel.
        size = f'width="{cell_width}" height="{CELL_HEIGHT}"'
        parts.append(f'<rect x="{x}" y="{y}" {size} fill="hsl({hue},70%,85%)" stroke="grey"/>')
        parts.append(label(row, column, offset, "black"))

    right, bottom = corner(shown_rows, shown_columns)
    size = f'width="{max(right, LETTER_WIDTH * len(title)) + LETTER_WIDTH}" height="{bottom + LETTER_WIDTH}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace" font-size="12">'
        f'<rect {size} fill="white"/><text x="4" y="15" font-weight="bold">{title}</text>{"".join(parts)}</svg>'
    )
