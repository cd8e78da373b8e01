"""The parts of reading a video track: decoding, its changes, its damage, and what rides in it."""
