import shlex

from hydra.core.override_parser.overrides_parser import OverridesParser

from fmrun.runs.solving import guidance_words
from fmrun.settings.shared import Guiding


def test_a_suggestion_repeats_the_settings_of_a_users_guide():
    options = {"share": 0.7, "limit": None, "range": [1, 2], "mode": "per row"}
    words = shlex.split(guidance_words(Guiding(guider={"name": "own", "_target_": "own.Guide", **options})))
    overrides = OverridesParser.create().parse_overrides(words)
    assert [each.value() for each in overrides] == ["own", *options.values()]
