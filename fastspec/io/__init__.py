"""Images and cubes on disk, one file per format."""
