"""Large jobs. Run each as `python -m benchmarks.scale.NAME`; it prints its figures and deletes its files."""
