"""Summarises runs as medians and ratios against their targets, in JSON and as a table."""

import statistics
from dataclasses import dataclass, field
from typing import Any

from runners import Run
from workloads import MEMORY_THREADS, MIN_PYTHON_RATE_FRACTION, Workload


@dataclass
class Series:
    """The runs of one measurement, or why it has none."""

    runs: list[Run] = field(default_factory=list)
    error: str | None = None

    def median(self, key: str = "samples_per_s") -> float:
        return statistics.median(run[key] for run in self.runs)

    def summary(self) -> dict[str, Any]:
        if self.error:
            return {"error": self.error}
        return {
            "samples_per_s": round(self.median(), 1),
            "rounds": [round(run["samples_per_s"], 1) for run in self.runs],
            "peak_rss_mb": round(max(run["peak_rss_mb"] for run in self.runs), 1),
        }


def compare_with_target(
    value: float, minimum: float | None = None, maximum: float | None = None
) -> dict[str, Any]:
    comparison: dict[str, Any] = {"value": round(value, 3)}
    if minimum is not None:
        comparison |= {"at_least": minimum, "met": value >= minimum}
    if maximum is not None:
        comparison |= {"at_most": maximum, "met": value <= maximum}
    return comparison


def summarise(
    workload: Workload, peers: dict[str, Series], headrace_series: dict[tuple[str, str], Series]
) -> dict[str, Any]:
    best = max((series.median() for series in peers.values() if not series.error), default=None)
    rows = []
    for (state, interface), series in headrace_series.items():
        row = {"records": state, "interface": interface, **series.summary()}
        rows.append(row)
        if series.error:
            continue
        if best:
            row["ratio"] = compare_with_target(series.median() / best, workload.get_target(state))
        command_line = headrace_series.get((state, "cli"))
        if interface == "cli":
            last = series.runs[-1]
            limit = workload.max_megabytes if last["threads"] == MEMORY_THREADS else None
            row["memory"] = compare_with_target(row["peak_rss_mb"], maximum=limit)
            row |= {key: last[key] for key in ("bottleneck", "stage_seconds")}
        elif command_line and not command_line.error:
            row["share_of_cli"] = compare_with_target(
                series.median() / command_line.median(), MIN_PYTHON_RATE_FRACTION
            )
    return {"peers": {name: series.summary() for name, series in peers.items()}, "headrace": rows}


def format_comparison(comparison: dict[str, Any] | None, style: str) -> str:
    if not comparison:
        return ""
    text = format(comparison["value"], style)
    if "met" not in comparison:
        return text
    sign, target = (">=", "at_least") if "at_least" in comparison else ("<=", "at_most")
    return f"{text} ({sign} {comparison[target]:{style}}{'' if comparison['met'] else ' MISSED'})"


def format_table_line(*cells: str) -> str:
    return "{:26}{:>10}{:>8}  {:24}{:21}{}".format(*cells).rstrip()


def format_row(name: str, row: dict[str, Any]) -> str:
    if "error" in row:
        return f"  {name:24}failed: {row['error']}"
    spread = (max(row["rounds"]) - min(row["rounds"])) / row["samples_per_s"]
    return format_table_line(
        f"  {name}",
        f"{row['samples_per_s']:,.0f}"
        if row["samples_per_s"] >= 1000
        else str(row["samples_per_s"]),
        f"{spread:.0%}",
        format_comparison(row.get("ratio"), ".2f"),
        format_comparison(row.get("memory", compare_with_target(row["peak_rss_mb"])), ".0f"),
        format_comparison(row.get("share_of_cli"), ".0%"),
    )


def format_table(report: dict[str, Any]) -> str:
    lines = [
        "{version} on {cores} cores of {processor}; median of {rounds} x {seconds} s".format(
            **report
        ),
        "",
        format_table_line(
            "", "samples/s", "spread", "times the best peer", "peak MB", "of the cli's rate"
        ),
    ]
    for name, result in report["workloads"].items():
        if "left_out" in result:
            lines.append(f"{name:26}left out: {result['left_out']}")
            continue
        lines.append(name)
        lines += [format_row(peer, row) for peer, row in result["peers"].items()]
        for row in result["headrace"]:
            lines.append(format_row(f"{row['interface']}, {row['records']}", row))
    if report["checks"]:
        lines += ["", "checks on imagenet_crop"]
    for name, comparison in report["checks"].items():
        outcome = (
            f"failed: {comparison['error']}"
            if "error" in comparison
            else format_comparison(comparison, ".2f")
        )
        lines.append(f"  {name:44}{outcome}")
    return "\n".join(lines)
