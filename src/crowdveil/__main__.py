"""`python -m crowdveil`."""

from crowdveil.cli import main

main()
