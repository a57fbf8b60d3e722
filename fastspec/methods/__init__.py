"""Ways to estimate a spectrum from a pixel, one file each."""
