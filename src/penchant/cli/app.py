"""The commands, by name."""

from collections.abc import Callable

from cyclopts import App, Parameter

from penchant import __version__
from penchant.cli import complete, evaluate, export, fit_update, info, predict, recommend, serve

app = App(
    name="penchant",
    help="Predict ratings, recommend items and fill in tables.",
    version=__version__,
    help_format="plaintext",  # Markdown would double the time that --help takes
    default_parameter=Parameter(negative=(), show_default=False),
    print_error=False,
    exit_on_error=False,
    suppress_keyboard_interrupt=False,
    result_action="return_none",
)
_COMMANDS: tuple[Callable[..., None], ...] = (
    fit_update.fit,
    predict.predict,
    recommend.recommend,
    predict.score,
    recommend.similar,
    recommend.explain,
    fit_update.update,
    evaluate.evaluate,
    evaluate.tune,
    complete.complete,
    export.export,
    info.info,
    serve.serve,
)
for position, command in enumerate(_COMMANDS):
    app.command(command, sort_key=position)
