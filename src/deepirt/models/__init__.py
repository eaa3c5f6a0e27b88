"""Models and their parts. Nothing here knows of files, Hydra or Lightning."""
