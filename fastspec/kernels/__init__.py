"""Vectors, vector maths and the drivers that run a method's formula over an image."""
