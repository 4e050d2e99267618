"""Finding cameras, and asking one for its streams. Both run only when a user asks."""
