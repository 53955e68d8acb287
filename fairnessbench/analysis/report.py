"""The report: one static site with the tables, the plots and a page for each episode."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from fairnessbench.analysis.labels import page_name
from fairnessbench.analysis.plots.gallery import write_plots
from fairnessbench.analysis.site.episode_page import write_episode_page
from fairnessbench.analysis.site.index_page import write_index
from fairnessbench.analysis.tables.tidy import Tables, write_tables
from fairnessbench.errors import InputError
from fairnessbench.store.run_folder import EpisodeFolder

FILE_LIST = ".report-files"


def write_report(tables: Tables, out: Path, advance: Callable[[], None]) -> Path:
    """Replace any earlier report in `out`, and give the path of the front page."""
    index, results = out / "index.html", tables.results
    pages = list(map(page_name, results["entrant"], results["task"], results["repeat"]))
    _remove_earlier_report(out, index)
    (out / "episodes").mkdir(parents=True, exist_ok=True)
    _list_as_ours(out, [index, *(out / page for page in pages)])  # first, in case this is interrupted
    files = write_tables(tables, out)
    _list_as_ours(out, files)
    plots = write_plots(tables, out)
    drawn = (plot.name for plot in plots if not plot.missing)
    _list_as_ours(out, (out / f"plots/{name}.{kind}" for name in drawn for kind in ("png", "pdf")))
    for page, folder, name in zip(pages, results["folder"], results["entrant"], strict=True):
        write_episode_page(EpisodeFolder(Path(folder)), out / page, name)
        advance()
    write_index(index, tables, plots, files, pages)
    return index


def _list_as_ours(out: Path, paths: Iterable[Path]) -> None:
    with (out / FILE_LIST).open("a", encoding="utf-8") as listing:
        listing.writelines(f"{path.relative_to(out).as_posix()}\n" for path in paths)


def _remove_earlier_report(out: Path, index: Path) -> None:
    listing = out / FILE_LIST
    if not listing.exists():
        if index.exists():
            raise InputError(f"{index} is not from an earlier report. Move it, or name another --out.")
        return
    ours = {out / name for name in listing.read_text(encoding="utf-8", errors="replace").splitlines()}
    # The list may have come with someone else's report, so it has no say outside these folders.
    for folder in (out, *(inner for inner in (out / "episodes", out / "plots") if not inner.is_symlink())):
        with suppress(FileNotFoundError):
            for path in ours.intersection(folder.iterdir()):
                path.unlink()
    listing.unlink(missing_ok=True)
