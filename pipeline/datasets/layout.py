"""Which files under a dataset's path belong to the part that is wanted, and where its photos are."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Literal

from sightd.models.errors import SightdError
from sightd.pipeline.datasets.labels import read_lines
from sightd.pipeline.images import is_hidden, is_image

Purpose = Literal["train", "test"]

MAX_FILES = 1_000_000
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
        self._purpose = purpose
        self._declared = declared or {}
        self._parts_seen: set[str | None] = set()
        self.files, self.part = self._choose() if path.is_dir() else ([path], self._own_part())

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def photos(self) -> list[Path]:
        return list(filter(is_image, self.files))

    def find_photo(self, written: str, label_file: Path, place: str) -> Path:
        """The photo that a label file names, perhaps by a path from another machine or in another case."""
        wanted = written_path(written)
        if os.path.isfile(direct := label_file.parent / wanted):  # noqa: PTH113 - false for any bad name
            return direct
        namesakes = self._photos_by_stem.get(folded(wanted.stem if is_image(Path(wanted)) else wanted.name))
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

    def _choose(self) -> tuple[list[Path], str | None]:
        parts = self._walk(self.path)
        self._split_by_name(parts)
        present = self._parts_seen | set(parts.values())
        if present <= {None}:
            return list(parts), self._own_part()
        wanted: list[str | None]
        if self._purpose == "test":
            wanted = [next(part for part in ("test", "valid", "train") if part in present)]
        else:
            wanted = ["train" if "train" in present else None]
            wanted += ["valid"] if {"valid", "test"} <= present else []
        files = [file for file, part in parts.items() if part in wanted]
        # One label file may cover photos that are sorted into parts; and `train` may be the only part named.
        if all(map(is_image, files)) or "train" in wanted:
            files += [file for file, part in parts.items() if part is None and None not in wanted]
        if not files:
            raise SightdError(f"{self.path} has no part to {self._purpose} on")
        self.left_out = {file for file, part in parts.items() if part and part not in wanted}
        return sorted(files), " and ".join(part or "unsorted" for part in wanted)

    def _walk(self, top: Path, enter_test: bool = False) -> dict[Path, str | None]:
        """Every file, with the part that its folders put it in."""
        files: dict[Path, str | None] = {}
        folders: dict[Path, str | None] = {top: None}
        visited = set()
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
                if is_test and self._purpose == "train" and not enter_test:
                    self._parts_seen.add("test")
                    children.remove(child)
        return files

    def _split_by_name(self, parts: dict[Path, str | None]) -> None:
        """Sort `instances_val.json` and `testing.xml` by their names, and photos by lists like `test.txt`."""
        stems = {folded(file.stem) for file in parts if is_image(file)}
        listed: dict[str, str] = {}
        for file in [file for file, part in parts.items() if not part and folded(file.stem) not in stems]:
            parts[file] = _part_in_name(file)
            if file.suffix.lower() == ".txt" and (part := part_of_folder(file.stem)):
                for _, line in read_lines(file):
                    name = written_path(line)
                    stem = folded(name.stem if is_image(Path(name)) else name.name)
                    if listed.get(stem) in (None, "train"):  # `trainval.txt` repeats `val.txt`
                        listed[stem] = part
        parts |= {file: listed.get(folded(file.stem)) for file, part in parts.items() if not part}


def _part_in_name(file: Path) -> str | None:
    matches = list(_PART_IN_NAME.finditer(file.stem))
    return matches[-1].lastgroup if matches else None


def _last_part(folders: tuple[str, ...]) -> str | None:
    return next(filter(None, map(part_of_folder, reversed(folders))), None)


def _shared_start(these: list[str], those: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, these, those)))
