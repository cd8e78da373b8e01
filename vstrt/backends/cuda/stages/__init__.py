"""What is done round a model to mend its picture: `protect`, `ensemble` and `color_fix`."""
