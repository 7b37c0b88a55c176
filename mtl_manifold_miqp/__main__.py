from .experiments.command_line import main

main()
