"""Cutting work into tiles, and running them with Dask."""
