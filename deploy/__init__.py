"""Files for running sightd as a service, which `sightd deploy` writes out."""
