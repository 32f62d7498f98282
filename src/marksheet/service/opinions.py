"""What several people's labels of one row come to, and how well the people agree."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import combinations

import numpy as np

from marksheet.model.analysis import Pair, People
from marksheet.model.labels import Given
from marksheet.stats import agreement
from marksheet.stats.intervals import wilson
from marksheet.stats.truth import Terms


def standing(given: Iterable[Given]) -> list[Given]:
    """Of a row's labels, oldest first: each person's last, and the last settlement."""
    return list({each.user_id if each.settles is None else "settlement": each for each in given}.values())


def voices(given: Iterable[Given], terms: Terms) -> list[tuple[int | None, str]]:
    """Who gave which answer. A settlement is no answer of its author's, who made it knowing the others."""
    return [(each.user_id, terms.spelled(each.value)) for each in given if each.settles is None]


def counting(given: list[Given], terms: Terms) -> Given | None:
    """The one of a row's standing labels that is its truth, or None while people disagree.

    A settlement holds until someone gives a differing answer that it was not made over.
    """
    if len(given) == 1:
        return given[0]
    chosen = next((each for each in given if each.settles is not None), given[0])
    truth, overruled = terms.spelled(chosen.value), chosen.settles or ()
    return chosen if all(voice[1] == truth or voice in overruled for voice in voices(given, terms)) else None


def between_people(rows: Collection[list[Given]], terms: Terms, names: Mapping[int | None, str]) -> People | None:
    """From the standing labels of each row. None if no row was labelled by two people."""
    if not (shared := [own for given in rows if len(given) > 1 and len(own := voices(given, terms)) > 1]):
        return None
    answers = defaultdict[tuple[int | None, int | None], list[tuple[str, str]]](list)
    for own in shared:
        for (one, first), (other, second) in combinations(sorted(own, key=lambda voice: voice[0] or 0), 2):
            answers[one, other].append((first, second))
    pairs = [
        Pair(names.get(one), names.get(other), len(both), sum(a == b for a, b in both), _kappa(both))
        for (one, other), both in answers.items()
    ]
    agreed = sum(len({answer for _, answer in own}) == 1 for own in shared)
    pairs.sort(key=lambda pair: (pair.one or "", pair.other or ""))
    return People(len(shared), agreed, wilson(agreed, len(shared)), pairs)


def _kappa(both: list[tuple[str, str]]) -> float | None:
    classes, codes = np.unique(np.array(both, object).ravel(), return_inverse=True)
    first, second = codes.reshape(-1, 2).T
    by_chance = np.bincount(first, minlength=len(classes)) @ np.bincount(second, minlength=len(classes))
    return agreement.kappa_of(len(both), int((first == second).sum()), int(by_chance))
