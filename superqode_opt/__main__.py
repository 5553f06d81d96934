from superqode_opt.cli import main

main()
