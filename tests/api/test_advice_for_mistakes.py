"""Mistakes that people make at first get advice that works."""

import pytest

import tallygram as tg


def test_buckets_given_as_on_the_command_line_are_refused_with_an_example(folder):
    with pytest.raises(tg.UsageError, match=r"\[30, 60\]"):
        tg.filter("model.tally", "corpus.txt", "kept.txt", buckets="30,60")


def test_scoring_text_with_nemos_spelling_of_ids_points_to_convert():
    model = tg.train([[chr(100 + token) for token in range(40, 50)]], 2, "witten-bell")
    with pytest.warns(tg.TallygramWarning, match="convert --from nemo"):
        model.evaluate(["the cat sat on the mat"] * 20)
