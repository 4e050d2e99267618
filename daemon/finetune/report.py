"""What a run of `sightd learn` changed, and what to do next, in words that suit a terminal and the page."""

from dataclasses import dataclass, field
from typing import Any

from sightd.pipeline.training.finetune.linear import ValidationResult


@dataclass(frozen=True)
class MarkCounts:
    """Of the objects with one mark, how many there are and how many the models report."""

    marked: int = 0
    before: int = 0
    after: int = 0
    without_exemplars: int = 0
    """Without anything learned from Wrong marks."""


@dataclass(frozen=True)
class FinetuneReport:
    """The result for one label."""

    label: str
    can_learn: bool = True
    is_changed: bool = False
    wrong: MarkCounts = field(default_factory=MarkCounts)
    right: MarkCounts = field(default_factory=MarkCounts)
    validation: ValidationResult | None = None
    used_recording: bool = False

    def record(self) -> dict[str, Any]:
        validation = self.validation._asdict() if self.validation else {}
        return {
            "label": self.label,
            "changed": self.is_changed,
            "marked_wrong": _counts_record(self.wrong),
            "marked_right": _counts_record(self.right),
            **{name: counts._asdict() for name, counts in validation.items()},
        }

    def findings(self) -> list[str]:
        if not self.can_learn:
            return [f"The model that finds {self.label} can't learn, so marks don't change it."]
        sentences = [*self._on_wrong_marks(), *self._on_right_marks(), *self._on_recording()]
        return sentences or ["Nothing is marked any more, so the new model forgets the earlier Wrong marks."]

    def advice(self) -> list[str]:
        advice = []
        if self.wrong.after:
            advice.append(
                "What is still reported looks too much like the real objects on this camera. "
                "If it is real, take that mark back. If not, mark it again when it returns, or mask its area."
            )
        if self.wrong.without_exemplars < self.wrong.marked:
            advice.append(
                "A Wrong mark always stops the same thing in the same place. "
                f"If it turns up elsewhere, mask that area or raise the threshold for {self.label}."
            )
        reason = self.validation.rejection_reason if self.validation else None
        if reason == "forgets":
            source = "the recording's labels" if self.used_recording else "your Right marks"
            advice.append(f"With {source} it would miss other objects. Check them for mistakes.")
        elif reason == "no better" and self.used_recording:
            advice.append(
                "That is too small a gain. Try a longer recording, or one with more mistakes in it."
            )
        elif self.can_learn and self.right.after < self.right.marked:
            advice.append("To find more like those, mark more of them right, or lower the threshold.")
        return advice

    @property
    def _model(self) -> str:
        return "the new model" if self.is_changed else "the model"

    def _on_wrong_marks(self) -> list[str]:
        marked, seen, after = self.wrong.marked, self.wrong.without_exemplars, self.wrong.after
        if not marked:
            return []
        if not seen:
            return [
                f"The model doesn't see {self.label} in the snapshots of the {_objects(marked)} that you "
                "marked wrong, so it has nothing to unlearn. Motion or the network may be the cause, "
                "and those can't learn."
            ]
        if marked == 1:
            verb = "still reports" if after else "no longer reports"
            return [f"{self._model.capitalize()} {verb} the object that you marked wrong."]
        if not after:
            return [f"{self._model.capitalize()} now ignores all {marked} objects that you marked wrong."]
        return [f"Of the {marked} objects that you marked wrong, {self._model} still reports {after}."]

    def _on_right_marks(self) -> list[str]:
        marked, before, after = self.right.marked, self.right.before, self.right.after
        if not marked:
            return []
        if marked == 1:
            verb = "finds" if after else "barely sees"
            return [f"{self._model.capitalize()} {verb} the object that you marked right."]
        change = f" (before: {before})" if before != after else ""
        found = "all" if after == marked else after or "none"
        return [f"Of the {marked} objects that you marked right, {self._model} finds {found}{change}."]

    def _on_recording(self) -> list[str]:
        if not self.used_recording:
            return []
        if not self.validation:
            return ["The model comes near none of the recording's objects; try a smaller minimum size."]
        missed, false_alarms, _ = self.validation
        if self.validation.rejection_reason == "no errors":
            return ["The model makes no mistake in the recording."]
        return [
            "Tested on objects that it had not learned from, learning from the recording changes the misses "
            f"from {missed.old:,} to {missed.new:,}, and the false alarms from {false_alarms.old:,} to "
            f"{false_alarms.new:,}."
        ]


def describe(reports: list[FinetuneReport], if_changed: str) -> str:
    """A paragraph for each label, and one on what happens now. `if_changed` says where the new model is."""
    paragraphs = []
    for report in reports:
        heading = [f"{report.label}:"] if len(reports) > 1 else []
        paragraphs.append(" ".join([*heading, *report.findings(), *report.advice()]))
    is_changed = any(report.is_changed for report in reports)
    return "\n\n".join([*paragraphs, if_changed if is_changed else "Nothing was changed."])


def _objects(count: int) -> str:
    return "object" if count == 1 else f"{count} objects"


def _counts_record(counts: MarkCounts) -> dict[str, int]:
    return {"objects": counts.marked, "reported_before": counts.before, "reported_after": counts.after}
