"""What every layer needs from the host: compiled loops, threads, memory and safe writes."""
