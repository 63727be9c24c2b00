"""Tables of results, as Markdown and as a chart."""

import math
from dataclasses import dataclass, field
from xml.sax.saxutils import escape

Cell = str | int | float | None


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[list[Cell]] = field(default_factory=list)
    # For the chart: how many times as fast as OpenVINO Smalti is, by workload.
    bars: dict[str, float] = field(default_factory=dict)


def _text(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:.{2 if abs(cell) < 10 else 1 if abs(cell) < 100 else 0}f}"
    return "" if cell is None else str(cell)


def markdown(table: Table) -> str:
    lines = [table.columns, *([_text(cell) for cell in row] for row in table.rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    textual = [str in map(type, column) for column in zip(*table.rows, strict=True)]
    rule = ["-" * (w - 1) + ("-" if left else ":") for w, left in zip(widths, textual, strict=True)]
    lines.insert(1, rule)

    def line(cells: list[str]) -> str:
        aligned = zip(cells, widths, textual, strict=True)
        return (
            "| " + " | ".join(c.ljust(w) if left else c.rjust(w) for c, w, left in aligned) + " |"
        )

    return f"### {table.title}\n\n" + "\n".join(map(line, lines)) + "\n"


def chart(bars: dict[str, float]) -> str:
    """An SVG bar chart of speed ratios, with a line where Smalti and its peer are level."""
    left, span, top, pitch = 170, 420, 34, 20
    unit = span / math.ceil(max(1.0, *bars.values()))
    width, bottom = left + span + 50, top + pitch * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 24}"'
        ' font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="12" y="20" font-weight="bold">'
        "From photos to answers: Smalti's speed-up over OpenVINO at the same precision</text>",
    ]
    for row, (label, ratio) in enumerate(bars.items()):
        y, colour = top + row * pitch, "#2a7f9e" if ratio >= 1 else "#c4622d"
        parts += [
            f'<text x="{left - 8}" y="{y + 12}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{left}" y="{y}" width="{ratio * unit:.1f}" height="15" fill="{colour}"/>',
            f'<text x="{left + max(ratio, 1) * unit + 5:.1f}" y="{y + 12}">{ratio:.2f}x</text>',
        ]
    parts += [
        f'<path d="M{left + unit:.1f} {top - 4}V{bottom + 2}" stroke="#222" stroke-dasharray="3"/>',
        f'<text x="{left + unit:.1f}" y="{bottom + 16}" text-anchor="middle">level</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)
