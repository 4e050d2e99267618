"""`sightd backup` and `sightd restore`."""

from pathlib import Path
from typing import Annotated

import typer

from sightd.daemon.cli.events import folder_with_log
from sightd.daemon.cli.options import StateDir

app = typer.Typer()

BackupFile = Annotated[Path, typer.Argument(metavar="FILE")]


@app.command()
def backup(
    file: BackupFile,
    all_video: Annotated[bool, typer.Option("--all-video", help="Not only that of kept objects.")] = False,
    state_dir: StateDir = None,
) -> None:
    """Save the settings, events, counts, marks, learned models and kept video, while the daemon runs."""
    from sightd.daemon.backup.create import create_backup

    folder = folder_with_log(state_dir)
    contents = create_backup(folder, file, all_video=all_video)
    size = f"{file.stat().st_size / 1e6:.1f} MB"
    print(f"{file}: {size}, {contents.files} files from {folder}, {contents.segments} of them video")
    print("It holds saved passwords and tokens. It does not hold the config file: keep a copy of that too.")


@app.command()
def restore(file: BackupFile, state_dir: StateDir = None) -> None:
    """Put a backup into the state folder. Stop the daemon first."""
    from sightd.daemon.backup.restore import restore_backup
    from sightd.daemon.state_dir import folders_to_try

    folders = folders_to_try(state_dir)
    folder = next(filter(Path.exists, folders), folders[0])
    contents, set_aside = restore_backup(file, folder)
    print(f"restored {contents.files} files to {folder}, {contents.segments} of them video")
    if set_aside:
        print(f"What the folder held before is in {set_aside}. Delete that when you no longer need it.")
