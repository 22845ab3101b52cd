"""Which cases of a matrix the default suite runs. `./dev test --full` runs them all."""

from collections.abc import Iterable

import pytest


def sampled(name: str, values: Iterable[object], *, quick: object) -> pytest.MarkDecorator:
    """Parametrizes a test over `values`, of which the default suite takes only `quick`."""
    cases = list(values)
    assert quick in cases
    return pytest.mark.parametrize(name, [
        pytest.param(case, marks=[] if case == quick else [pytest.mark.full]) for case in cases],
        ids=str)
