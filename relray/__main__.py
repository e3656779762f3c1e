from relray.cli import main

main()
