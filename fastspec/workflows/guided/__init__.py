"""A sharp cube from a sharp image and a coarse cube of the same field, whose pixels are called cells."""
