"""`Backend.choose` against its definition, on random requests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpusvm.backends import choosing
from gpusvm.backends.choosing import CAN_FALL, CAN_RISE, EMPTY, VACANT
from gpusvm.backends.select import choose_backend


def worst(keys, buckets, stride, phase, wanted):
    """The positions that the definition chooses among one group's keys."""
    dealt = np.append(keys, np.full(-keys.size % buckets, np.inf)).reshape(-1, buckets)
    winners = dealt.argmin(axis=0) * buckets + np.arange(buckets)
    ranked = winners[phase::stride][np.isfinite(dealt.min(axis=0)[phase::stride])]
    chosen = ranked[keys[ranked].argsort()][: wanted - (stride > 1)].tolist()
    return chosen + [keys.argmin()] * bool(stride > 1 and np.isfinite(keys).any())


@pytest.mark.parametrize("seed", range(12))
def test_the_worst_violators_of_the_updated_errors_fill_the_vacancies(device, seed):
    backend, random, skip_kept = (
        choose_backend(device, 0),
        np.random.default_rng(seed),
        seed % 2 > 0,
    )
    sizes = random.choice([1, 5, 300, 2500], size=3)
    edges, count = np.append(0, sizes.cumsum()), sizes.sum()
    groups, slots = np.zeros(3, choosing.GROUP), []
    for number, size in enumerate(sizes):
        wanted, stride = random.choice([1, 7, 150]), random.choice([1, 1, 3])
        kept = edges[number] + random.permutation(size)[: random.integers(40)]
        own = random.permutation([*kept, *[VACANT] * (2 * wanted), EMPTY])
        groups[number] = (
            *(edges[number], edges[number + 1], len(slots), len(slots) + own.size),
            *(wanted, slots.count(VACANT), stride * wanted * random.integers(1, 5)),
            *(groups["buckets"].sum(), stride, seed % stride),
        )
        slots += own.tolist()
    slots, rows = np.array(slots), random.permutation(count)
    vacancies = np.flatnonzero(slots == VACANT)
    errors, product = random.normal(size=count), random.normal(size=(2, 50))
    status, entries = (
        random.integers(4, size=count, dtype=np.int32),
        random.integers(50, size=count),
    )
    moved = np.flatnonzero(random.random(count) < 0.2)
    new_status, slopes = (
        random.integers(4, size=moved.size, dtype=np.int32),
        random.random(moved.size),
    )

    with backend.active():
        to_device, empty = backend.to_device, backend.empty
        variables = choosing.Variables(*(to_device(each.copy()) for each in (errors, status, rows)))
        moves = moved, moved.searchsorted(edges), new_status, slopes
        update = choosing.Update(to_device(product), to_device(entries), *moves)
        listed = empty(slots.size + vacancies.size, np.int64)
        out = choosing.Choice(empty(slots.size, np.int64), empty(slots.size, float), listed)
        request = choosing.Request(groups, slots, vacancies, 1e-12)
        backend.choose(variables, update, request, skip_kept, out)
        (positions, chosen_errors, listed), (updated, final_status, _) = (
            map(backend.to_host, each) for each in (out, variables)
        )

    errors[moved] += slopes
    status[moved] = new_status
    assert_allclose(updated, errors + product.sum(axis=0)[entries], atol=1e-14)
    assert_array_equal(final_status, status)
    assert_array_equal(positions[slots != VACANT], slots[slots != VACANT])
    filled = positions != EMPTY
    assert_array_equal(chosen_errors[filled], updated[positions[filled]])
    assert_array_equal(listed[: slots.size][filled], rows[positions[filled]])
    assert_array_equal(listed[slots.size :], listed[vacancies])
    assert np.isin(listed, rows).all()

    status[slots[slots >= 0]] *= not skip_kept
    for group in groups.view(np.recarray):
        for side, (way, sign) in enumerate([(CAN_RISE, 1), (CAN_FALL, -1)]):
            keys = np.where(status & way, sign * updated, np.inf)[group.start : group.stop]
            found = positions[
                vacancies[group.first_vacancy + side * group.wanted :][: group.wanted]
            ]
            expected = worst(keys, group.buckets, group.stride, group.phase, group.wanted)
            assert sorted(found[found != EMPTY] - group.start) == sorted(expected)
