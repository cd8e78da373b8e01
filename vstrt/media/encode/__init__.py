"""From frames to a file, with the other tracks of the source. Private."""
