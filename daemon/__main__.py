"""`python -m sightd.daemon` is the `sightd` command."""

from sightd.daemon.cli import main

main()
