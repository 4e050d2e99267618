import pytest

from sightd.daemon.finetune.report import FinetuneReport, MarkCounts, describe
from sightd.pipeline.training.finetune.linear import ErrorCounts, ValidationResult

FORGETS = ValidationResult(ErrorCounts(9, 1, 50), ErrorCounts(0, 0, 50), ErrorCounts(0, 50, 100))


@pytest.mark.parametrize(
    ("fields", "sentences"),
    [
        (
            {"is_changed": True, "wrong": MarkCounts(3, 3, 0, 3), "right": MarkCounts(2, 2, 2, 2)},
            [
                "The new model now ignores all 3 objects that you marked wrong.",
                "Of the 2 objects that you marked right, the new model finds all.",
                "It is in use.",
            ],
        ),
        (
            {"wrong": MarkCounts(1, 1, 1, 1)},
            ["The model still reports the object", "take that mark back", "Nothing was changed."],
        ),
        ({"wrong": MarkCounts(2, 0, 0, 0)}, ["nothing to unlearn", "mask that area"]),
        ({"can_learn": False, "wrong": MarkCounts(2)}, ["finds person can't learn", "raise the threshold"]),
        ({"right": MarkCounts(4, 1, 1, 1), "validation": FORGETS}, ["finds 1.", "your Right marks", "Check"]),
        ({"is_changed": True}, ["forgets the earlier Wrong marks"]),
    ],
)
def test_the_report_says_what_changed_and_what_to_do(fields, sentences):
    text = describe([FinetuneReport("person", **fields)], "It is in use.")
    for sentence in sentences:
        assert sentence in text
