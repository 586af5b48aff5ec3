"""The `report` command, and a run's plots to call from a notebook."""

from collections.abc import Sequence
from pathlib import Path

from arr_jax.commands.setup import PathLike, as_list, begin, config_of
from arr_jax.errors import UserError
from arr_jax.files import require_writable
from arr_jax.reporting import page
from arr_jax.reporting.run_plots import RunPlots
from arr_jax.runs import Workdir


class Plots(RunPlots):
    """A run's plots. Where the run lacks what one needs, its method raises `UserError`."""

    def __init__(self, workdir: PathLike | Workdir) -> None:
        run = workdir if isinstance(workdir, Workdir) else Workdir(workdir)
        if not run.kind():
            raise UserError(f"{run} holds no run. Name a trained run's folder.")
        super().__init__(begin(config_of(run)), run)


def report(workdirs: PathLike | Sequence[PathLike], output: PathLike) -> None:
    """Writes one run's page or, given several runs or a folder of folds, their tables."""
    path = Path(output).expanduser()
    require_writable(path, dict.fromkeys([".html", ".htm"], page.is_report))
    runs = {str(run): run for x in as_list(workdirs) for run in _runs(Workdir(x))}
    if len(runs) == 1:
        ((title, run),) = runs.items()
        page.write(path, title, page.of_run(run, Plots(run)))
    else:
        pooled = [section for x in as_list(workdirs) for section in page.of_folds(Workdir(x))]
        page.write(path, f"{len(runs)} runs", pooled + page.of_runs(list(runs.values())))


def _runs(folder: Workdir) -> list[Workdir]:
    folds = [] if folder.kind() else folder.folds()
    return [folder.within(fold) for fold in folds] or [folder]
