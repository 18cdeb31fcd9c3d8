import pytest


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing is a third of a small evaluation's time."""
    monkeypatch.setattr("fmrun.report.figures.plot_evaluation", lambda *_: None)
