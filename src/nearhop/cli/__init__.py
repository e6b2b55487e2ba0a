"""The command: the only part of nearhop that knows Hydra, run folders and the terminal."""
