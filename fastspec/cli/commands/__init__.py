"""One file per command. Each defines `command`, and imports the library only when it runs."""
