import numpy as np
import pytest

from gpusvm.data import cells


@pytest.mark.parametrize("seed", range(5))
def test_spreadsheet_numbers_keep_their_value(seed):
    rng = np.random.default_rng(seed)
    for value in np.round(rng.normal(size=100) * 10.0 ** rng.integers(0, 9, 100), 2):
        point, group = rng.choice([".,", ",.", ", ", ".'"])
        text = rng.choice(["{:.2f}", "{:+,.2f}", "${:,.2f}", "{:,.2f} €"]).format(value)
        text = text.translate(str.maketrans(".,", point + group))
        assert cells.shown_decimal([text]) == point
        assert cells.to_number(text, point) == value


def test_percentages_debts_and_minus_signs():
    assert [cells.to_number(text, ".") for text in ("12%", "(40)", "−3")] == [0.12, -40, -3]


@pytest.mark.parametrize("text", ["1_000", "inf", "2024-01-02", "1.2.3", "1,2,3", "(4", "e5"])
def test_lookalikes_are_words(text):
    assert cells.is_word(text)
    assert cells.plain_numbers([text]) is None
