from pulse_utils.cli import main

main(prog_name="pulse")
