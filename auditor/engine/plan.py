"""Order the requested statistics into the fewest passes over the data."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from auditor.stats.statistic import REFERENCE, Selection, Statistic


@dataclass(frozen=True)
class Pass:
    rows: Selection
    statistics: tuple[Statistic[Any], ...]


def plan(requests: Iterable[Statistic[Any]]) -> list[Pass]:
    """Each selection is read once, plus once for each link in its longest chain of needs.

    Grouping by depth of need alone would read the test set twice for coverage.
    """
    links: dict[Statistic[Any], int] = {}

    def visit(statistic: Statistic[Any]) -> int:
        if statistic not in links:
            before = [(visit(need), need.rows) for need in statistic.needs]
            own = [link + 1 for link, rows in before if rows == statistic.rows]
            links[statistic] = max(own, default=0)
        return links[statistic]

    for request in requests:
        visit(request)
    groups: dict[tuple[Selection, int], list[Statistic[Any]]] = defaultdict(list)
    for statistic, link in links.items():
        groups[statistic.rows, link].append(statistic)
    selections = list(dict.fromkeys([REFERENCE, *(rows for rows, _ in groups)]))
    order = sorted(groups, key=lambda group: (selections.index(group[0]), group[1]))
    return [Pass(rows, tuple(groups[rows, link])) for rows, link in order]
