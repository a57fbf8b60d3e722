"""A fitted method with its input and output steps."""
