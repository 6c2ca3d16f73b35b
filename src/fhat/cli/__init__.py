"""The command line: arguments to library calls. Commands import the library only when they run."""

import typer

from fhat.cli import explore, fit, predict, study
from fhat.cli.terminal import guarded

app = typer.Typer(
    help="Statistical learning: a table in; tuned models compared; a report and a saved model out.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (study.study, predict.predict, fit.fit, explore.explore):
    app.command()(guarded(command))


def main() -> None:
    app(prog_name="fhat")
