"""The command that is waiting for a card, rehearsed on the stand-in."""

from benchmarks import gpu_check
from tests.standin import installed


def test_the_profile_has_every_phase_of_a_round(standin, small_rounds, capsys):
    assert gpu_check.main(["1000-rows", "--steps", "profile"]) == 0
    lines = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]
    table = {line[0]: line[2:6] for line in lines}  # Calls, launches, downloads, uploads.
    for phase in ("update, choose and block", "copy", "pair steps", "certify"):
        assert int(table[phase][0]) > 0
    assert int(table["update, choose and block"][1]) > 0
    assert table["pair steps"][1:] == ["0", "0", "0"]


def test_a_failed_step_fails_the_command_but_not_the_next_step(standin, capsys, monkeypatch):
    monkeypatch.setattr(gpu_check, "run", lambda *args, **kwargs: False)
    assert gpu_check.main(["iris", "--steps", "tests", "profile"]) == 1
    assert "tests: FAILED; profile: passed" in capsys.readouterr().out


def test_without_a_card_it_says_why(capsys):
    with installed(None):
        assert gpu_check.main([]) == 1
    assert "CuPy is not installed" in capsys.readouterr().out
