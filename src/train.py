"""`python src/train.py ...` is `deepirt train ...`."""

import sys

from deepirt.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
