"""Times gpusvm beside its peers and checks each answer: `python -m benchmarks --help`."""
