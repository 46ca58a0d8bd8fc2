"""Draws the command line's ratios in a results.json as a bar chart.

usage: chart.py results.json > chart.svg
"""

import json
import sys
from pathlib import Path
from typing import Any

from workloads import WORKLOADS

LEFT, WIDTH, BAR, GAP, TOP = 150, 520, 14, 10, 44
COLOURS = {"as-is": "#2a6fb0", "indexed": "#e08a1e", "later-epochs": "#3f9b5c"}
LEGEND = {
    "as-is": "records as they are",
    "indexed": "after headrace index",
    "later-epochs": "later epochs",
}


def format_text(x: float, y: float, label: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{label}</text>'


def format_bar(x: float, y: float, width: float, state: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.0f}" height="{BAR - 2}" fill="{COLOURS[state]}"/>'


def format_chart(report: dict[str, Any]) -> str:
    ratios = {
        name: {
            row["records"]: row["ratio"]["value"]
            for row in result.get("headrace", [])
            if row["interface"] == "cli" and "ratio" in row
        }
        for name, result in report["workloads"].items()
        if not WORKLOADS[name].variation
    }
    scale = WIDTH / max(ratio for by_state in ratios.values() for ratio in by_state.values())
    shapes, y = [format_text(10, 22, "Times the best tuned peer")], TOP
    for index, (state, label) in enumerate(LEGEND.items()):
        x = 220 + 170 * index
        shapes += [format_bar(x, 12, BAR, state), format_text(x + BAR + 6, 22, label)]
    for name, by_state in ratios.items():
        shapes.append(format_text(LEFT - 8, y + 10, name, "end"))
        for state, ratio in by_state.items():
            shapes.append(format_bar(LEFT, y, ratio * scale, state))
            shapes.append(format_text(LEFT + ratio * scale + 5, y + 10, f"{ratio:.1f}"))
            y += BAR
        y += GAP
    shapes.append(f'<path d="M{LEFT + scale:.0f} {TOP - 6}V{y - 4}" stroke="#222"/>')
    shapes.append(format_text(LEFT + scale, y + 10, "the peer", "middle"))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 50}" '
            f'height="{y + 20}" font-family="sans-serif" font-size="12" fill="#222">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            *shapes,
            "</svg>",
        ]
    )


if __name__ == "__main__":
    print(format_chart(json.loads(Path(sys.argv[1]).read_text())))
