from redjax.cli import main

main()
