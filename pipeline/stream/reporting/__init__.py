"""Objects as subscribers see them: their state, events and best shots."""
