#!/usr/bin/env python3
"""Draws the table that `overhead.py` prints as an SVG chart of the extra CPU time.

    overhead.py LABEL=... | chart.py > docs/performance.svg

The scale is logarithmic, and starts at the native run.
"""
import math
import sys
from html import escape

COLOURS = ["#1b7837", "#2166ac", "#b35806", "#762a83", "#555555"]
LEFT, WIDTH, BAR, GAP, TOP = 90, 560, 13, 12, 34


def main() -> None:
    table = [line.rstrip("\n").split("\t") for line in sys.stdin if line.strip()]
    if len(table) < 2:
        sys.exit(__doc__)
    tools, rows = table[0][1:], [(row[0], [float(cell) for cell in row[1:]]) for row in table[1:]]
    most = max(2.0, *(ratio for _, ratios in rows for ratio in ratios))
    group = len(tools) * BAR + GAP
    bottom = TOP + len(rows) * group

    def length(ratio: float) -> float:
        return WIDTH * math.log(max(ratio, 1)) / math.log(most)

    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {LEFT + WIDTH + 50} {bottom + 34}"'
          ' font-family="sans-serif" font-size="11">\n<rect width="100%" height="100%" fill="white"/>')
    for index, tool in enumerate(tools):
        left = LEFT + index * WIDTH // len(tools)
        print(f'<rect x="{left}" y="8" width="11" height="11" fill="{COLOURS[index % len(COLOURS)]}"/>'
              f'<text x="{left + 16}" y="18">{escape(tool)}</text>')
    for tick in (2**power for power in range(int(math.log2(most)) + 1)):
        at = LEFT + length(tick)
        print(f'<path d="M{at:.0f} {TOP - 4}V{bottom - 6}" stroke="#ddd"/>'
              f'<text x="{at:.0f}" y="{bottom + 8}" text-anchor="middle">{tick}×</text>')
    for number, (name, ratios) in enumerate(rows):
        top = TOP + number * group
        print(f'<text x="{LEFT - 8}" y="{top + (group - GAP) // 2 + 4}" text-anchor="end">{escape(name)}</text>')
        for index, ratio in enumerate(ratios):
            print(f'<rect x="{LEFT}" y="{top + index * BAR}" width="{length(ratio):.1f}" height="{BAR - 2}"'
                  f' fill="{COLOURS[index % len(COLOURS)]}"/>')
    print(f'<text x="{LEFT + WIDTH // 2}" y="{bottom + 26}" text-anchor="middle">CPU time, as a ratio to native</text>\n</svg>')


if __name__ == "__main__":
    main()
