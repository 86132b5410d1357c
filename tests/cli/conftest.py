import json
import shlex
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from gpusvm.cli import main


class Result(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def gpusvm(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        returned, result = main(shlex.split(command)), Result(*capsys.readouterr())
        assert returned == status, result.err
        return result

    return run


@pytest.fixture
def customers(gpusvm):
    """churn.csv, of which about a quarter leave, and numbers.svm."""
    random = np.random.default_rng(0)
    months, plan = random.integers(1, 60, 300), random.choice(["basic", "plus"], 300)
    risk = -months / 15 + (plan == "basic") + random.normal(size=300) * 0.7
    table = pd.DataFrame(
        {
            "id": [f"c{number:03}" for number in range(300)],
            "months": months,
            "plan": plan,
            "bill": (50_000 + 10_000 * risk).round(),
            "status": np.where(risk + random.normal(size=300) > -0.4, "churn", "stay"),
        }
    )
    table.to_csv("churn.csv", index=False)
    with open("numbers.svm", "w") as file:
        for row in table.itertuples():
            print(
                f"{'+1' if row.status == 'churn' else '-1'} 1:{row.months} 2:{row.bill}", file=file
            )
    return table
