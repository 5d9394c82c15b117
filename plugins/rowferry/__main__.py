from rowferry.cli import main

main()
