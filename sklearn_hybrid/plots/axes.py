"""What the displays share. Drawing needs matplotlib."""

from collections.abc import Sequence
from typing import Any

from sklearn.utils._optional_dependencies import check_matplotlib_support


def axes_for(ax: Any, caller: str) -> Any:
    check_matplotlib_support(caller)
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots()[1]


def add_legend(ax: Any, lines: Sequence[Any], names: Sequence[object]) -> None:
    # Given as labels, names could be dropped for a leading underscore, or parsed for dollar signs.
    legend = ax.legend(lines, [" "] * len(lines), fontsize="small")
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=str(name), parse_math=False, usetex=False)
