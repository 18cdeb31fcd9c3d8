from types import SimpleNamespace

from fmrun.progress import Progress


def test_a_slow_first_step_doesnt_count_towards_the_time_left(monkeypatch, capsys):
    clock = iter([0, 100, 110])
    monkeypatch.setattr("fmrun.progress.time", SimpleNamespace(monotonic=lambda: next(clock)))
    with Progress("Training", 10, done=2) as progress:
        progress.advance()
        progress.advance()
    assert capsys.readouterr().err.splitlines() == ["Training 30%", "Training 40%, 01:00 left"]
