import pytest

from sightd.daemon.config import read_config
from sightd.daemon.settings.configuration import load_configuration


class Installation:
    """A config file and a state folder, used as a daemon uses them."""

    def __init__(self, folder):
        self.file, self.state_dir = folder / "sightd.toml", folder / "state"
        self.state_dir.mkdir(exist_ok=True)

    def start(self, text=None, sources=()):
        if text is not None:
            self.file.write_text(text)
        file = read_config(None if sources else self.file, {"state_dir": self.state_dir}, sources)
        return self._store(load_configuration(file))

    def edit(self, change, force=False):
        """`change` is given the draft's cameras and rules."""
        draft = self.current.draft()
        change(draft.document["cameras"], draft.document["alerts"])
        return self._store(self.current.edited(draft, force))

    @property
    def cameras(self):
        return self.current.config.cameras

    def ids(self):
        return {name: camera.identity.id for name, camera in self.cameras.items()}

    def _store(self, configuration):
        configuration.save()
        configuration.record_identities()
        self.current = configuration
        return self


@pytest.fixture
def site(tmp_path):
    return Installation(tmp_path)
