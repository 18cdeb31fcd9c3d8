"""fmrun report."""

from pathlib import Path

from fmrun.errors import require
from fmrun.runs.stage import Context, Result, Stage
from fmrun.runs.tracking import Tracker
from fmrun.settings.files import ReportSettings


class Report(Stage):
    input = outcome = None

    def __init__(self, settings: ReportSettings, context: Context) -> None:
        self.settings, self.world, self.runs = settings, context.world, Path(settings.runs)
        require(any(self.runs.rglob("run.json")), f"runs={settings.runs!r} holds no runs. Give a folder of them.")

    def run(self, out: Path, tracker: Tracker) -> Result:
        from fmrun.report.page import report

        page = self.world.once(lambda: report(self.runs, out))
        return Result(suggestions=[f"open {page.as_uri()} in a browser"])


plan = Report
