"""Which known person or thing a detection shows. Fitting a gallery is in `training.galleries`."""
