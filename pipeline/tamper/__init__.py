"""Noticing that a camera has been covered, blinded, blurred, turned or frozen."""
