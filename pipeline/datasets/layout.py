"""Which files under a dataset's path belong to the part that is wanted, and where its photos are."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from copy import copy
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Literal, Self

from sightd.models.errors import SightdError
from sightd.pipeline.datasets.labels import read_lines
from sightd.pipeline.images import is_hidden, is_image

Purpose = Literal["train", "test"]

MAX_FILES = 1_000_000
TEXT_SUFFIXES = (".txt", ".dat", ".lst", ".info", ".csv", ".tsv")
LABEL_SUFFIXES = (".json", ".xml", *TEXT_SUFFIXES)
_PROSE = re.compile(r"readme|licen[cs]e|credits|copying|notes", re.I)
_PART = r"(?:(?P<train>train(?:ing|val)?)|(?P<valid>val(?:id|idation)?)|(?P<test>test(?:ing)?))"
_PART_FOLDER = re.compile(rf"(?:obj_|images?[-_ ])?{_PART}[-_ ]?(?:\d*|set|data|images?|labels|dev\d*)", re.I)
_PART_IN_NAME = re.compile(rf"(?<![a-z]){_PART}(?![a-z])", re.I)
_LABEL_FOLDER = re.compile(r"annotations?|annots?|labels?|xmls?|gt", re.I)


def folded(name: str) -> str:
    """A file's name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def written_path(text: str) -> PurePosixPath:
    return PurePosixPath(text.strip().strip('"').replace("\\", "/"))


def part_of_folder(name: str) -> str | None:
    match = _PART_FOLDER.fullmatch(name)
    return match.lastgroup if match else None


class Layout:
    """The files of a dataset that serve one purpose. For training, no test folder is even listed.

    Training reads `train`, and `valid` too if there is a `test`. Testing reads `test`, or else `valid`, or
    else all there is. A file or a part that is named directly is read for either purpose.
    """

    def __init__(self, path: Path, purpose: Purpose, declared: Mapping[Path, str] | None = None) -> None:
        """`declared` gives the parts of folders and photos whose names don't tell."""
        if not path.exists():
            raise SightdError(f"{path} does not exist")
        self.path = path
        self.purpose = purpose
        self._declared = declared or {}
        self._unopened: set[Path] = set()
        self._parts: dict[Path, str | None] = {path: None}
        if path.is_dir():
            self._parts = self._walk(path)
            self._split_by_name()
        self._wanted = self._choose_parts()
        self.files = [file for file, part in self._parts.items() if part in self._wanted]
        self.part = " and ".join(filter(None, self._wanted)) or self._own_part()

    def __str__(self) -> str:
        if self.part:
            return f"part {self.part}"
        return "all but the test part" if self._has_parts() else "not split into parts"

    def with_unsorted(self) -> Self:
        """With the files of no part too: one label file may cover photos that are sorted into parts."""
        wider = copy(self)
        wider.files = [file for file, part in self._parts.items() if part is None or part in self._wanted]
        return wider

    def leaves_out(self, photo: Path) -> bool:
        """Whether a photo lies in a part that is not being read."""
        part = self._parts.get(photo)
        return part not in self._wanted if part else not self._unopened.isdisjoint(photo.parents)

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def photos(self) -> list[Path]:
        return list(filter(is_image, self.files))

    def texts(self) -> list[Path]:
        """The files that may hold labels as plain text."""
        texts = self.with_suffix(*TEXT_SUFFIXES)
        return [file for file in texts if not _PROSE.match(file.name)]

    def has_photo(self, written: str) -> bool:
        return _stem(written) in self._photos_by_stem

    def find_photo(self, written: str, label_file: Path, place: str) -> Path:
        """The photo that a label file names, perhaps by a path from another machine or in another case."""
        wanted = written_path(written)
        if os.path.isfile(direct := label_file.parent / wanted):  # noqa: PTH113 - false for any bad name
            return direct
        namesakes = self._photos_by_stem.get(_stem(written))
        if not namesakes:
            raise SightdError(f"{place}: cannot find the photo {written!r:.200}")

        def likeness(photo: Path) -> tuple[int, ...]:
            return (
                _shared_start(folded(str(photo)).split("/")[::-1], folded(str(wanted)).split("/")[::-1]),
                len(set(photo.parts) & set(label_file.parts)),
                _last_part(photo.parent.parts) == (_part_in_name(label_file) or self._own_part()),
            )

        best, *others = sorted(namesakes, key=likeness, reverse=True)
        if others and likeness(others[0]) == likeness(best):
            raise SightdError(f"{place}: the photo {written!r} could be {best} or {others[0]}")
        return best

    @cached_property
    def _photos_by_stem(self) -> dict[str, list[Path]]:
        folder = self.path if self.path.is_dir() else self.path.parent
        # Labels in `annotations/` or `annotations/train/` have their photos beside that folder.
        for above in (folder.resolve(), folder.resolve().parent):
            if _LABEL_FOLDER.fullmatch(above.name):
                folder = above.parent
                break
        photos = defaultdict(list)
        for file in filter(is_image, self._walk(folder, enter_test=self._own_part() == "test")):
            photos[folded(file.stem)].append(file)
        return photos

    def _own_part(self) -> str | None:
        named = _part_in_name(self.path) if self.path.is_file() else None
        return named or _last_part(self.path.resolve().parts[-2:])

    def _has_parts(self) -> bool:
        return bool(self._unopened) or any(self._parts.values())

    def _choose_parts(self) -> list[str | None]:
        if not self._has_parts():
            return [None]
        present = {*self._parts.values(), *(["test"] if self._unopened else [])}
        if self.purpose == "test":
            return [next(part for part in ("test", "valid", "train") if part in present)]
        if present <= {"valid", "test"}:
            raise SightdError(f"{self.path} has no train part")
        return ["train" if "train" in present else None, *(["valid"] if {"valid", "test"} <= present else [])]

    def _walk(self, top: Path, enter_test: bool = False) -> dict[Path, str | None]:
        """Every file, with the part that its folders put it in."""
        files: dict[Path, str | None] = {}
        folders: dict[Path, str | None] = {top: None}
        visited: set[Path] = set()
        for name, children, names in os.walk(top, followlinks=True):
            parent = Path(name)
            real = parent.resolve()
            part = (
                self._declared.get(real) or (parent != top and part_of_folder(parent.name)) or folders[parent]
            )
            shown = sorted(name for name in names if not is_hidden(name) and real not in visited)
            files |= {parent / name: self._declared.get(real / name, part) for name in shown}
            if len(files) + len(visited) > MAX_FILES:
                raise SightdError(f"{top} holds more than {MAX_FILES:,} files")
            children[:] = sorted(name for name in children if not is_hidden(name) and real not in visited)
            visited.add(real)
            for child in list(children):
                folders[parent / child] = part
                is_test = (self._declared.get(real / child) or part_of_folder(child)) == "test"
                if is_test and self.purpose == "train" and not enter_test:
                    self._unopened.add(parent / child)
                    children.remove(child)
        return files

    def _split_by_name(self) -> None:
        """Sort `instances_val.json` and `testing.xml` by their names, and photos by lists like `test.txt`."""
        parts = self._parts
        stems = {folded(file.stem) for file in parts if is_image(file)}
        listed: dict[str, str] = {}
        for file in [file for file, part in parts.items() if not part and folded(file.stem) not in stems]:
            parts[file] = _part_in_name(file) if file.suffix.lower() in LABEL_SUFFIXES else None
            if file.suffix.lower() == ".txt" and (part := part_of_folder(file.stem)):
                for _, line in read_lines(file):
                    stem = _stem(line)
                    if listed.get(stem) in (None, "train"):  # `trainval.txt` repeats `val.txt`
                        listed[stem] = part
        parts |= {file: listed.get(folded(file.stem)) for file, part in parts.items() if not part}


def _stem(written: str) -> str:
    """Some tools write a photo's name without its suffix."""
    name = Path(written_path(written))
    return folded(name.stem if is_image(name) else name.name)


def _part_in_name(file: Path) -> str | None:
    matches = list(_PART_IN_NAME.finditer(file.stem))
    return matches[-1].lastgroup if matches else None


def _last_part(folders: tuple[str, ...]) -> str | None:
    return next(filter(None, map(part_of_folder, reversed(folders))), None)


def _shared_start(these: list[str], those: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, these, those)))
