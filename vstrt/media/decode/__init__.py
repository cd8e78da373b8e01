"""From a file to timed pictures. Private."""
