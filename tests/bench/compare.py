"""Runs two measurements in turns and prints their ratio."""

import statistics
from collections.abc import Callable, Sequence

Measure = Callable[[], float]


def spread(values: Sequence[float]) -> str:
    return f"{statistics.median(values):.4g} ({min(values):.4g} to {max(values):.4g})"


def judge(what: str, value: float, at_least: float | None = None,
          at_most: float | None = None, shown: str | None = None) -> None:
    line = f"  {what}: {shown or format(value, '.4g')}"
    if at_least is not None:
        line += f"; target {at_least:g} or more: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        line += f"; target {at_most:g} or less: {'met' if value <= at_most else 'MISSED'}"
    print(line, flush=True)


def compare(title: str, ours: Measure, theirs: Measure, *, rounds: int = 7,
            names: tuple[str, str] = ("rdmabenchd", "perftest"), at_least: float | None = None,
            at_most: float | None = None) -> None:
    """Each round's two figures are neighbours in time, so the machine's drift cancels."""
    pairs = [(ours(), theirs()) for _ in range(rounds)]
    print(title)
    for name, values in zip(names, zip(*pairs)):
        print(f"  {name}: {spread(values)}")
    ratios = [a / b for a, b in pairs]
    judge("ratio", statistics.median(ratios), at_least, at_most, spread(ratios))
