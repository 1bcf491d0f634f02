from streamnb.cli import main

main(prog_name="streamnb")
