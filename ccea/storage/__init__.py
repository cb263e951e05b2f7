"""The results directory: its files, its manifest, and the trials that it contains."""
