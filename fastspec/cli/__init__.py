"""Arguments in, messages and progress out."""
