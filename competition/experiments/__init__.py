"""What a run leaves behind: its outputs and history, which `compare` and `blend` read."""
