"""`python src/train.py ...` is `deepirt train ...`."""

from deepirt.cli.main import main

if __name__ == "__main__":
    main("train")
