from dataclasses import asdict

import pytest

from relray.errors import RelrayError
from relray.pipeline.choices import settings_for, split_options
from relray.settings import Settings


def settings(stored=None, **options):
    return settings_for("out", stored and {"settings": asdict(stored)}, split_options(options)[1])


@pytest.mark.parametrize("preset", [None, "default", "exact"])
def test_a_new_output_gets_the_side_that_suits_its_detector(preset):
    assert settings(preset=preset) == Settings()
    assert settings(preset=preset, detector="some/other").detector_side is None


@pytest.mark.parametrize("preset", [None, "default", "exact"])
@pytest.mark.parametrize("kept", [Settings(), Settings(detector_side=None, min_edge_score=0.45)])
def test_an_output_keeps_its_usual_side_and_its_thresholds(preset, kept):
    assert settings(kept, preset=preset) == kept


@pytest.mark.parametrize(("first", "later"), [("fast", "exact"), ("default", "fast")])
def test_a_preset_with_another_side_is_refused(first, later):
    with pytest.raises(RelrayError, match="--detector-side is"):
        settings(settings(preset=first), preset=later)


def test_a_threshold_for_edges_holds_for_places_too_unless_they_are_given_one():
    assert settings(min_edge_score=0.8).min_place_score is None
    assert settings(detector="some/other").min_place_score is None
    assert settings(min_edge_score=0.8, min_place_score=0.1).min_place_score == 0.1


def test_an_output_that_stores_one_threshold_keeps_it_for_all_edges():
    kept = settings_for("out", {"settings": {"min_edge_score": 0.5}}, {})
    assert (kept.min_edge_score, kept.min_place_score) == (0.5, None)
