"""`gsst batch`: every scene with every style, shared among `torchrun`'s processes, and a table of scores."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch

from gsst.errors import GsstError
from gsst.io.files import Paths
from gsst.io.images import save_png
from gsst.io.images.photos import find_pictures
from gsst.jobs import evaluate, gast, stylize
from gsst.jobs.destination import RECORD, Destination
from gsst.jobs.evaluate import EVALUATION, VERSIONS, EvaluateSpec, SequenceSpec, scoring_spec
from gsst.jobs.outputs import edited
from gsst.jobs.pairs import named_apart, old_stamps
from gsst.jobs.result import Context
from gsst.jobs.stylize_spec import StylizeSpec
from gsst.metrics.settings import EvaluationSettings
from gsst.metrics.tables import mean_scores, write_csv
from gsst.networks.hub import model_digest
from gsst.pictures.grid import grid_sheet, thumbnail
from gsst.run.atomic import locked
from gsst.run.cache import Cache
from gsst.run.digest import digest, quick_digest
from gsst.run.outputs import check_outputs, check_outside
from gsst.run.ranks import join_ranks
from gsst.run.record import Record, Recorder, read_record, write_record
from gsst.settings import Keywords, as_tuple, check_value, flag, names_of, pick

TABLE, GRID, SUMMARY, THUMBNAIL = "scores.csv", "grid.png", "batch.json", ".thumbnail.png"
PATIENCE = timedelta(days=30)  # a process that is done waits for the others
_NETWORKS = ("raft", "artscore", "inception", "dino")
_FOR_SCORES = (*(f"score_{name}" for name in names_of(EvaluationSettings)), *_NETWORKS)
_OWN = ("scene", "style", "output", "format", "protocol", "force", "resume", "device")

logger = logging.getLogger("gsst")


@dataclass(frozen=True)
class BatchResult:
    """`rows` has each pair's scene, style, status, seconds, scores and error. `means` weighs scenes alike."""

    rows: list[dict[str, Any]]
    means: dict[str, float]
    protocol: str

    @property
    def failed(self) -> list[dict[str, Any]]:
        """The rows of the pairs that failed."""
        return [row for row in self.rows if row["status"] == "failed"]


@dataclass(frozen=True)
class Pair:
    name: str  # SCENE/STYLE
    scene: Path
    style: Path
    place: Destination


@dataclass(frozen=True, eq=False)
class BatchSpec:
    pairs: tuple[Pair, ...]  # scene by scene
    output: Path
    painting: StylizeSpec  # Each pair puts its own paths in these two.
    scoring: EvaluateSpec | SequenceSpec | None
    protocol: str
    old_stamps: tuple[str, ...]

    @staticmethod
    def of(given: Keywords) -> "BatchSpec":
        """A mistake that every pair would meet is refused here."""
        given = {name: value for name, value in given.items() if value is not None}
        for name in given.keys() & {"video", "view", "port"}:
            raise GsstError(f"{name} does not apply to a batch.")
        folder, extension = Path(given["output"]), "." + given.get("format", "ply").lstrip(".")
        scenes, styles = _scenes_and_styles(given, folder)
        first = {"scene": next(iter(scenes)), "style": next(iter(styles)), "output": folder / f"a{extension}"}
        protocol, scoring = _scoring_of(given, first)

        unused = [*_OWN, *_FOR_SCORES]
        if given.get("method") == "stylos" and not given.get("refine"):
            unused.append("vgg")  # It is for the scores alone.
        shaping = {name: value for name, value in given.items() if name not in unused}
        rerun = {"force": given.get("force"), "resume": given.get("resume") or not given.get("force")}
        painting = StylizeSpec.of(shaping | first | rerun | {"device": given.get("device")})
        assert painting.destination
        place = partial(replace, painting.destination)
        pairs = tuple(
            Pair(f"{row}/{column}", scene, style, place(output=folder / row / (column + extension)))
            for scene, row in scenes.items()
            for style, column in styles.items()
        )
        return BatchSpec(pairs, folder, painting, scoring, protocol, old_stamps(shaping))


def _scenes_and_styles(given: Keywords, folder: Path) -> tuple[dict[Path, str], dict[Path, str]]:
    """Each with its name."""
    scenes, styles = (list(map(Path, as_tuple(given.get(name, ())))) for name in ("scene", "style"))
    if not scenes or not styles:
        raise GsstError("A batch needs at least one --scene and one --style.")
    if any(folder.resolve().is_relative_to(style.resolve()) for style in styles):
        raise GsstError(f"{folder} is among the styles, so its pictures would become styles. Move it out.")
    for scene in scenes:
        if not scene.exists():
            raise GsstError(f"The scene {scene} does not exist.")
        check_outside(scene, folder / TABLE)
    return named_apart(scenes), named_apart(find_pictures(styles))


def _scoring_of(given: Keywords, first: Keywords) -> tuple[str, EvaluateSpec | SequenceSpec | None]:
    """The protocol, and how the pair `first` would be scored."""
    protocol, is_stylos = given.get("protocol", "auto"), given.get("method") == "stylos"
    check_value("protocol", protocol, Literal["auto", "gsst", "stylos", "none"])
    protocol = protocol if protocol != "auto" else "stylos" if is_stylos else "gsst"
    if protocol == "gsst" and is_stylos:
        raise GsstError("--protocol gsst needs an original splat, which Stylos has not. Use stylos.")
    if protocol == "none":
        for name in given.keys() & _FOR_SCORES:
            raise GsstError(f"{flag(name)} does nothing with --protocol none.")
        return protocol, None
    scoring = pick(EvaluationSettings, given, "score_") | {
        "stylized": first["output"],
        "style": first["style"],
    }
    scoring |= {name: given[name] for name in (*_NETWORKS, "vgg") if name in given}
    scoring |= {"scene": first["scene"]} if protocol == "gsst" else {}
    return protocol, scoring_spec(protocol, scoring, "score_")


def stylize_batch(scenes: Paths, styles: Paths, output: str | Path, **settings: Any) -> BatchResult:
    """All that `gsst batch` does, with its flags as keywords. A pair that fails is in the result's `failed`.

    Under `torchrun`, every process calls it.
    """
    return run(BatchSpec.of(dict(settings, scene=scenes, style=styles, output=output)))


def run(spec: BatchSpec) -> BatchResult:
    with join_ranks(spec.painting.device, PATIENCE) as ranks:
        batch, errors = _Batch(spec, ranks.device), {}
        waiting = ranks.by_leader(batch.waiting)
        logger.info(f"{len(waiting)} of {len(spec.pairs)} pairs are to do.")
        lost: dict[Path, str | None] = {}  # why a scene cannot be opened, which may take long to find out
        for number, pair in enumerate(own := ranks.share(waiting), 1):
            logger.info(f"Pair {number} of {len(own)}{' here' * (ranks.count > 1)}: {pair.name}.")
            if pair.scene not in lost and not spec.painting.stylos:
                lost[pair.scene] = _failure_of(batch.open_scene, pair)
            if error := lost.get(pair.scene) or _failure_of(batch.complete, pair):
                errors[pair.name] = error
        errors = {name: error for part in ranks.gather(errors) for name, error in part.items()}
        return ranks.by_leader(lambda: batch.report(errors))


def _failure_of(work: Callable[[Pair], object], pair: Pair) -> str | None:
    try:
        work(pair)
    except Exception as error:
        is_users = isinstance(error, GsstError | OSError)
        message = str(error) if is_users else f"{type(error).__name__}: {error}"
        logger.warning(f"{pair.name} failed. {message}", exc_info=not is_users)
        return message
    return None


class _Batch:
    """One process's part in it."""

    def __init__(self, spec: BatchSpec, device: torch.device) -> None:
        self.spec, self.device, self.cache, self.recorder = spec, device, Cache(), Recorder(device)
        options = vars(spec.scoring) if spec.scoring else {}
        networks = [model_digest(options.get(name)) for name in (*_NETWORKS, "vgg")]
        sizes = [options.get(name) for name in ("settings", "resolution", "lpips")]
        self.scoring = digest([VERSIONS.get(spec.protocol), networks, sizes])  # Only like scores compare.

    def painting(self, pair: Pair) -> StylizeSpec:
        styles = tuple(replace(style, image=pair.style) for style in self.spec.painting.styles)
        return replace(
            self.spec.painting, scene=pair.scene, styles=styles, destination=pair.place, device=self.device
        )

    def open_scene(self, pair: Pair) -> gast.Scene:
        return gast.open_scene(self.painting(pair), Context(self.device, self.cache))

    def waiting(self) -> list[Pair]:
        """The pairs with work left. A conflict in any is raised before the first one starts."""
        spec, summary = self.spec, read_record(self.spec.output / SUMMARY)
        tables = [spec.output / name for name in (TABLE, GRID, SUMMARY)]
        others = (
            edited(tables[:2], summary) if summary and "outputs" in summary else [] if summary else tables
        )
        check_outputs(others, force=spec.pairs[0].place.rerun.force)
        inputs = dict.fromkeys(path for pair in spec.pairs for path in self.painting(pair).paths())
        endings = (THUMBNAIL, EVALUATION, EVALUATION.replace(".json", ".png"))
        files = [
            path
            for pair in spec.pairs
            for path in (*pair.place.files.all(), *map(pair.place.beside, endings))
        ]
        check_outputs([*tables, *files], inputs, force=True)
        return [pair for pair in spec.pairs if not self._is_complete(pair)]

    def _is_complete(self, pair: Pair) -> bool:
        is_done = (
            stylize.state_of(self.painting(pair), self.cache, partial(self._made_by_old_release, pair))
            == "done"
        )
        picture = pair.place.beside(THUMBNAIL)
        is_shown = (
            is_done and picture.is_file() and picture.stat().st_mtime >= pair.place.output.stat().st_mtime
        )
        return is_shown and (not self.spec.scoring or self._scores(pair) is not None)

    def _made_by_old_release(self, pair: Pair, record: Record) -> bool:
        if "batch" not in record:
            return False
        ends = [quick_digest(pair.scene), quick_digest(pair.style)]
        return record["batch"] in [digest([stamp, *ends]) for stamp in self.spec.old_stamps]

    def complete(self, pair: Pair) -> None:
        painting, scoring, file = self.painting(pair), self.spec.scoring, pair.place.beside(EVALUATION)
        result = stylize.run(painting, self.cache)
        save_png(thumbnail(result.splats.to(self.device), result.cameras), pair.place.beside(THUMBNAIL))
        if not scoring or self._scores(pair) is not None:
            return
        if (earlier := read_record(file)) and earlier.get("protocol") != (
            version := VERSIONS[self.spec.protocol]
        ):
            logger.info(
                f"{pair.name} was scored under protocol {earlier.get('protocol')}, and not {version}."
            )
        scoring = replace(scoring, stylized=pair.place.output, style=pair.style, device=self.device)
        if isinstance(scoring, EvaluateSpec):
            # The record has what `auto` came to, which may since differ.
            depth = (
                given
                if (given := painting.styles[0].depth) != "auto"
                else result.record["styles"][0]["depth"]
            )
            original = self.open_scene(pair).file or pair.scene
            scoring = replace(scoring, scene=original, style_depth=depth, depth_model=painting.depth_model)
        found = evaluate.run(scoring, self.cache)
        save_png(found.sheet, file.with_suffix(".png"))
        write_record(found.record | {"batch": self._stamp(pair)}, file)

    def _stamp(self, pair: Pair) -> str:
        made = (read_record(pair.place.beside(RECORD)) or {}).get("fingerprint")
        return digest([self.scoring, made, self.cache.get(digest, pair.place.output)])

    def _scores(self, pair: Pair) -> dict[str, Any] | None:
        """If they are of the present result, settings and protocol."""
        record = read_record(pair.place.beside(EVALUATION)) or {}
        return record["scores"] if record.get("batch") == self._stamp(pair) else None

    def _row(self, pair: Pair, error: str | None) -> dict[str, Any]:
        row = dict(zip(("scene", "style"), pair.name.split("/"), strict=True))
        if error:
            return {**row, "status": "failed", "error": error}
        if not (record := read_record(pair.place.beside(RECORD))):
            raise GsstError(
                f"{pair.place.beside(RECORD)} was made but is not there. Put output on a shared disk."
            )
        return {
            **row,
            "status": "done",
            "seconds": record["seconds"],
            **(self._scores(pair) or {}),
            "error": None,
        }

    def report(self, errors: Mapping[str, str]) -> BatchResult:
        spec, version = self.spec, VERSIONS.get(self.spec.protocol)
        own = [self._row(pair, errors.get(pair.name)) for pair in spec.pairs]
        styles = {pair.name.split("/")[1]: pair.style for pair in spec.pairs}
        cells = {
            pair.name: None if pair.name in errors else pair.place.beside(THUMBNAIL) for pair in spec.pairs
        }
        facts: dict[str, Any] = {
            "protocol": spec.protocol,
            "protocol_version": version,
            "scoring": self.scoring,
        }
        with locked(spec.output / SUMMARY, wait=True) as staged:
            if (earlier := read_record(spec.output / SUMMARY) or {}) and not spec.scoring:
                facts = {name: earlier.get(name) for name in facts}
            rows = _joined(earlier.get("pairs", []), own, earlier.get("scoring") == facts["scoring"])
            write_csv([*rows, {"status": "mean", **mean_scores(rows)}], staged / TABLE)
            save_png(grid_sheet(styles, cells), staged / GRID)
            facts |= {"means": mean_scores(rows), "pairs": rows}
            facts["outputs"] = {name: digest(staged / name) for name in (TABLE, GRID)}
            write_record(self.recorder.record("batch", finished=not errors, **facts), staged / SUMMARY)
            for name in (TABLE, GRID, SUMMARY):
                (staged / name).replace(spec.output / name)
        logger.info(f"Wrote {spec.output / TABLE} and {spec.output / GRID}.")
        return BatchResult(own, mean_scores(own), spec.protocol)


def _joined(earlier: Sequence[Record], own: Sequence[Record], scored_alike: bool) -> list[Record]:
    """Earlier batches' rows stay. Scores that do not compare with ours are left to their pairs' own files."""
    rows = {(row["scene"], row["style"]): row for row in earlier}
    if not scored_alike:
        names = ("scene", "style", "status", "seconds", "error")
        rows = {key: {name: row.get(name) for name in names} for key, row in rows.items()}
    return list((rows | {(row["scene"], row["style"]): row for row in own}).values())
