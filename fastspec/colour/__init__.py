"""Encodings, cameras, lights and white balance."""
