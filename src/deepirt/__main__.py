from deepirt.cli.main import main

main()
