"""What is done to the source's frames before the models see them. Private."""
