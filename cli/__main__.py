from crankwise.cli.main import main

main()
