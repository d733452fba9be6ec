"""The command line. Results go to standard output, and facts about raw data to standard error."""

from crowdveil.cli.signals import stopping_cleanly


def main() -> None:
    with stopping_cleanly():
        from crowdveil.cli import app  # A signal may come while this is imported.

        app.set_up_process()
        app.run()
