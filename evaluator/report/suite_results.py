"""The figures and files that a kind of suite makes of its own rows."""

from evaluator.report.stored import StoredRun
from evaluator.store.cells import StoredCell
from evaluator.store.manifest import Cell
from evaluator.suites.base import Suite
from evaluator.suites.registry import SUITES


def suite_figures(run: StoredRun, cell: Cell) -> dict[str, float | None]:
    return _kind(cell).figures(StoredCell(run.manifest, cell, run.tables))


def write_suite_files(run: StoredRun) -> None:
    for cell in run.manifest.cells:
        for name, content in _kind(cell).files(StoredCell(run.manifest, cell, run.tables)).items():
            run.folder.put(name, content)


def _kind(cell: Cell) -> type[Suite]:
    return SUITES.get(cell.asked["suite"], Suite) if cell.basis else Suite
