from deepirt.cli import program

program()
