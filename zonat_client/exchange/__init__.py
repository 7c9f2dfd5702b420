"""Results out to, and in from, CSV and JSON Lines."""
