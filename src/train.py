"""`python src/train.py ...` is `deepirt train ...`."""

from deepirt.cli import program

if __name__ == "__main__":
    program("train")
