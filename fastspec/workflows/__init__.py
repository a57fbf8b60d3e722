"""The jobs that users ask for, one file each."""
