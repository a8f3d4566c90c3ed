"""Hold a converted model to its source, and rescue it where int8 falls short."""
