import os

# Tests never leave the machine.
os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
