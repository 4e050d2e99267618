from sightd.daemon.camera_files import SpecLoader


def load_specs(cameras, state_dir):
    """Of the enabled cameras, by name."""
    loader = SpecLoader(state_dir)
    return {name: loader.load(config) for name, config in cameras.items() if config.enabled}
