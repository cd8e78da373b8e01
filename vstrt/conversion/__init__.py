"""Plans and runs a conversion. Private."""
