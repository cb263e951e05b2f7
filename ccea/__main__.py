"""The entry point of `python -m ccea`."""

from ccea.cli import main

main()
