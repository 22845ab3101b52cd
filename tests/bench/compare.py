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


def take_turns(measures: Sequence[Measure], rounds: int) -> list[Sequence[float]]:
    """Each measure's figures. A round's are neighbours in time, so the machine's drift cancels."""
    return list(zip(*[[measure() for measure in measures] for _ in range(rounds)]))


def show(title: str, ours: Sequence[float], theirs: Sequence[float], *,
         names: tuple[str, str] = ("rdmabenchd", "perftest"), at_least: float | None = None,
         at_most: float | None = None) -> None:
    print(title)
    for name, values in zip(names, (ours, theirs)):
        print(f"  {name}: {spread(values)}")
    ratios = [a / b for a, b in zip(ours, theirs)]
    judge("ratio", statistics.median(ratios), at_least, at_most, spread(ratios))


def compare(title: str, ours: Measure, theirs: Measure, *, rounds: int = 7,
            names: tuple[str, str] = ("rdmabenchd", "perftest"), at_least: float | None = None,
            at_most: float | None = None) -> None:
    first, second = take_turns([ours, theirs], rounds)
    show(title, first, second, names=names, at_least=at_least, at_most=at_most)
