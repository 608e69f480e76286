from oopswatch.cli import main

main(prog_name="oopswatch")
