"""Every call that a user makes, against its fastest peer.

    python examples/benchmarks/matrix.py [PATTERN ...] [--keep FILE] [--docs]

Cells on real data need SKLEARN_HYBRID_DATA, and are skipped without it.
"""

import argparse
import json
import re
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import calls
import cases
import chain
import own_functions
import scaling
import streams
from harness import machine, show_seconds
from peers import all_peers
from racing import Cell, Race, race
from tasks import Task

DOCS = Path(__file__).parents[2] / "docs"
PACKAGES = ("numba", "numpy", "scipy", "scikit-learn", "scikit-learn-intelex", "cyanure", "glum")
PACKAGES += ("skglm", "celer", "sklearn-crfsuite")
type Row = dict[str, Any]


def default_fit(make: Callable[[], Task]) -> Race:
    task = make()
    return race(task, task.ours(), all_peers(task))


def _fits(tasks: dict[str, Callable[[], Task]]) -> dict[str, Cell]:
    return {name: partial(default_fit, make) for name, make in tasks.items()}


# Each group has the least ratio that it aims for; start-up is judged by a difference instead.
GROUPS = {
    "Default fit, real data": (2.0, _fits(cases.REAL)),
    "Default fit, generated data": (2.0, _fits(cases.GENERATED)),
    "Tuning": (2.0, calls.TUNING),
    "Named solver against its like": (1.0, calls.SOLVERS),
    "Prediction": (1.0, calls.PREDICTION),
    "Chain CRF, fit": (5.0, chain.FITS),
    "Chain CRF, prediction": (1.0, chain.PREDICTION),
    "Streams": (1.0, streams.CELLS),
    "Your own function": (1.0, own_functions.CELLS),
    "Default against our named solvers": (1 / 1.25, scaling.SOLVERS),
    "Two threads": (1.6, scaling.THREADS),
    "Ten times the rows": (10 / 12, scaling.ROWS),
    "Start-up": (0.0, calls.START_UP),
}
DEFAULT_FITS = cases.REAL.keys() | cases.GENERATED.keys()


def measure(group: str, name: str) -> Row:
    result = GROUPS[group][1][name]()
    return {"ratio": result.peer_seconds / result.seconds, **result._asdict()}


def target(group: str, name: str) -> float:
    if name.startswith("CRF: CoNLL"):
        return 10.0
    return 3.0 if re.match(r"\w+ CV:", name) else GROUPS[group][0]


def line(group: str, name: str, row: Row) -> str:
    ratio = f"{row['ratio']:.{1 if row['ratio'] > 2.05 else 2}f}"
    peer = f"{row['peer']} {show_seconds(row['peer_seconds'])}"
    if row["peer"] == "none":
        ratio, peer = f"over {row['ratio']:.0f}", "none reaches the gap in that time"
    if row["ratio"] < target(group, name):
        ratio = f"**{ratio}**"
    return f"| {name} | {row['note']} | {show_seconds(row['seconds'])} | {peer} | {ratio} |"


def table(rows: dict[str, Row]) -> str:
    fits = [row["ratio"] for name, row in rows.items() if name in DEFAULT_FITS]
    lines = [
        f"{machine(*PACKAGES)}.\n",
        f"Over the {len(fits)} default fits the geometric mean of the ratios is "
        f"{statistics.geometric_mean(fits):.1f}, and {sum(r >= 2.0 for r in fits)} reach 2.\n",
        "| Cell | Data | Ours | Fastest peer | Ratio |",
        "|---|---|---|---|---|",
    ]
    for group, (_, cells) in GROUPS.items():
        lines.append(f"| *{group}* | | | | |")
        lines += [line(group, name, rows[name]) for name in cells if name in rows]
    return "\n".join(lines)


def draw(rows: dict[str, Row], path: Path) -> None:
    from matplotlib.figure import Figure

    fits = sorted((row["ratio"], name) for name, row in rows.items() if name in DEFAULT_FITS)
    figure = Figure((7.5, 0.9 + 0.17 * len(fits)), dpi=100, layout="constrained")
    axes = figure.subplots()
    for label, names, colour in (("real", cases.REAL, "C0"), ("generated", cases.GENERATED, "C9")):
        places = [k for k, (_, name) in enumerate(fits) if name in names]
        lengths = [fits[k][0] - 1.0 for k in places]
        axes.barh(places, lengths, left=1.0, color=colour, label=f"{label} data")
    axes.axvline(2.0, color="black", linestyle=":")
    axes.set(
        xscale="log", ylim=(-1, len(fits)), xlabel="Fastest peer's time over our default fit's"
    )
    axes.set_xticks([1, 2, 4, 8, 16, 32], ["1", "2", "4", "8", "16", "32"])
    axes.set_yticks(range(len(fits)), [name for _, name in fits], fontsize=8)
    axes.minorticks_off()
    axes.legend(loc="lower right")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("patterns", nargs="*", default=[""], help="run the cells that match one")
    parser.add_argument("--keep", type=Path, help="store results here, and skip those it has")
    parser.add_argument("--docs", action="store_true", help="rewrite the docs' table and chart")
    arguments = parser.parse_args()
    keep = arguments.keep
    rows = json.loads(keep.read_text()) if keep and keep.exists() else {}
    print(machine(*PACKAGES))
    for group, (_, cells) in GROUPS.items():
        for name in cells:
            if name in rows or not any(re.search(p, name) for p in arguments.patterns):
                continue
            try:
                rows[name] = measure(group, name)
            except FileNotFoundError as error:
                print(f"| {name} | skipped: {error} |")
                continue
            print(line(group, name, rows[name]), flush=True)
            if keep:
                keep.write_text(json.dumps(rows))
    if arguments.docs:
        page, mark = DOCS / "benchmarks.md", "<!-- results -->"
        before, _, after = page.read_text(encoding="utf-8").split(mark)
        page.write_text(f"{before}{mark}\n{table(rows)}\n\n{mark}{after}", encoding="utf-8")
        draw(rows, DOCS / "images" / "benchmarks.png")


if __name__ == "__main__":
    main()
