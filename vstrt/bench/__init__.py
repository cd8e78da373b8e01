"""The benchmark, which drives `core.vstrt` as a script would. Private."""
