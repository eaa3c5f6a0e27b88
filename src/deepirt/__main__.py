from deepirt.cli import main

main()
