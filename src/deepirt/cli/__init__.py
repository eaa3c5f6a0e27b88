"""The command line and Hydra: the only code that changes the process."""
