"""Workers search frames for the daemon. They hold only models, so any of them can take any job."""
