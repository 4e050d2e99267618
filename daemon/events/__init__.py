"""What the daemon publishes, and the log behind it. `docs/events.md` describes the protocol."""
