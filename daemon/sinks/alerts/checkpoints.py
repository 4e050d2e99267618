"""Which checkpoint belongs to which recipient of a rule, however the config has changed since."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from sightd.daemon.sinks.alerts.targets import Target
from sightd.daemon.sinks.checkpoint import CheckpointFile

Fingerprints = Sequence[str]


def name_checkpoints(
    folder: Path, targets: Sequence[Target], running: Mapping[str, Target]
) -> dict[str, Target]:
    """Each recipient, by the name of its checkpoint in the rule's folder. It may block.

    Among those of one service and host, a recipient keeps the checkpoint of its own URL. If its URL has
    changed, it takes one that had the same recipient, or else any that is left: a typo may have been mended.
    """
    by_key: defaultdict[str, list[Target]] = defaultdict(list)
    for target in targets:
        by_key[target.key].append(target)
    saved = {
        path.stem: CheckpointFile(path).load()[1].get("target") for path in sorted(folder.glob("*.json"))
    }
    saved |= {name: target.fingerprints for name, target in running.items()}
    names: dict[Target, str] = {}
    for key, group in by_key.items():
        owners = {name: owner for name, owner in saved.items() if name.partition("_")[0] == key}
        names |= _match(folder, key, group, owners)
    return {names[recipient]: recipient for target in targets for recipient in target.split()}


def _match(
    folder: Path, key: str, targets: Sequence[Target], owners: dict[str, Fingerprints | None]
) -> dict[Target, str]:
    unused = (name for number in count(1) if (name := _numbered(key, number)) not in owners)
    # A checkpoint that names no owner is from when each URL had one, numbered by its place in the list.
    for number, target in enumerate(targets, 1):
        if owners.get(name := _numbered(key, number), ()) is None:
            first, *others = target.split()
            owners[name] = first.fingerprints
            cursor, _ = CheckpointFile(folder / f"{name}.json").load()
            for other in others:
                owners[copy := next(unused)] = other.fingerprints
                CheckpointFile(folder / f"{copy}.json").save(cursor, {"target": other.fingerprints})
    recipients = [recipient for target in targets for recipient in target.split()]
    names: dict[Target, str] = {}
    for compared in slice(0, 2), slice(1, 2), slice(0, 0):
        for recipient in recipients:
            for name, owner in owners.items():
                is_match = list(owner or ())[compared] == list(recipient.fingerprints[compared])
                if is_match and recipient not in names and name not in names.values():
                    names[recipient] = name
    return {recipient: names.get(recipient) or next(unused) for recipient in recipients}


def _numbered(key: str, number: int) -> str:
    return key if number == 1 else f"{key}_{number}"
