"""Building and running engines. Private."""
