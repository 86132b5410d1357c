"""What works inside one working set's kernel block, on the host: pair steps and their momentum."""
