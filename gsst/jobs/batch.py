"""Every scene with every style, shared among `torchrun`'s processes, and a table of their scores."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import torch

from gsst.errors import GsstError
from gsst.io.cameras import load_cameras
from gsst.io.files import Paths, as_paths
from gsst.io.images import load_image, save_png
from gsst.io.images.photos import find_pictures
from gsst.io.splats import load
from gsst.jobs import gast, stylos
from gsst.jobs.destination import CAMERAS, CHECKPOINT, RECORD
from gsst.jobs.evaluate import Evaluation, evaluate
from gsst.jobs.evaluate_sequence import SEQUENCE_PROTOCOL, SequenceEvaluation, evaluate_sequence
from gsst.jobs.pairs import EVALUATION, THUMBNAIL, Pair, list_pairs, settings_stamp
from gsst.jobs.request import Request
from gsst.jobs.stylize import file_request, run_request
from gsst.metrics.scores import PROTOCOL_VERSION
from gsst.metrics.settings import EvaluationSettings
from gsst.metrics.tables import write_csv
from gsst.pictures.sheets import contact_sheet, to_image
from gsst.reconstruct.captures import check_outside, is_capture
from gsst.run.cache import keeping
from gsst.run.digest import digest
from gsst.run.outputs import check_outputs
from gsst.run.ranks import Ranks, join_ranks
from gsst.run.record import Recorder, read_record, write_record
from gsst.scene.render import render
from gsst.scene.visibility import depth_range
from gsst.settings import check_value, names_of, pick

TABLE, GRID, SUMMARY = "scores.csv", "grid.png", "batch.json"
SCORE_PREFIX = "score_"
PATIENCE = timedelta(days=30)  # a process that is done waits for the others
_THUMBNAIL_SIDE, _GRID_SIDE = 320, 6400

Protocol = Literal["auto", "gsst", "stylos", "none"]

logger = logging.getLogger("gsst")


@dataclass(frozen=True)
class BatchResult:
    rows: list[dict[str, Any]]  # for each pair: scene, style, status, seconds, its scores, and any error
    means: dict[str, float]  # over each scene's styles, then over scenes
    protocol: str  # gsst, stylos or none

    @property
    def failed(self) -> list[dict[str, Any]]:
        return [row for row in self.rows if row["status"] == "failed"]


def stylize_batch(
    scenes: Paths,
    styles: Paths,
    output: str | Path,
    *,
    format: str = "ply",
    protocol: Protocol = "auto",
    force: bool = False,
    device: str | torch.device = "auto",
    **settings: Any,
) -> BatchResult:
    """All that `gsst batch` does, with its flags as keywords. A pair that fails is in the result's `failed`.

    Under `torchrun`, every process calls it.
    """
    check_value("protocol", protocol, Protocol)
    folder = Path(output)
    with join_ranks(device, PATIENCE) as ranks, keeping():
        job = _Job(settings, protocol, force, ranks.device)
        pairs, waiting = ranks.by_leader(lambda: job.plan(as_paths(scenes), as_paths(styles), folder, format))
        logger.info(f"{len(waiting)} of {len(pairs)} pairs are to do.")
        errors = _reconstruct_captures(job, waiting, ranks)
        own = ranks.share([pair for pair in waiting if pair not in errors])
        for number, pair in enumerate(own, 1):
            logger.info(f"Pair {number} of {len(own)}{' here' * (ranks.count > 1)}: {pair}.")
            if error := _failure_of(job.complete, pair):
                errors[pair] = error
        errors = {pair: error for part in ranks.gather(errors) for pair, error in part.items()}
        return ranks.by_leader(lambda: _report(job, pairs, errors, folder))


class _Job:
    """What is done to each pair."""

    def __init__(self, settings: Mapping[str, Any], protocol: str, force: bool, device: torch.device) -> None:
        self.settings, self.force, self.device = dict(settings), force, device
        self.recorder = Recorder(device)
        for name in ("resume", "video", "view", "port"):
            if name in settings:
                raise GsstError(f"--{name} does not apply to a batch, which always goes on where it stopped.")
        self.method, self.preset = (
            self.settings.pop("method", "gast"),
            self.settings.pop("preset", "standard"),
        )
        self.cameras = self.settings.pop("cameras", None)
        self.protocol = protocol if protocol != "auto" else "stylos" if self.method == "stylos" else "gsst"
        if self.protocol == "gsst" and self.method == "stylos":
            raise GsstError("--protocol gsst needs an original splat, which Stylos has not. Use stylos.")
        self.protocol_version = {"gsst": PROTOCOL_VERSION, "stylos": SEQUENCE_PROTOCOL}.get(self.protocol)

        scoring = pick(EvaluationSettings, settings, SCORE_PREFIX)
        EvaluationSettings(**scoring)
        networks = ("raft", "artscore", "inception", "dino")
        scoring |= {name: settings[name] for name in networks if name in settings}
        usable = {"gsst": [*names_of(EvaluationSettings), "inception", "dino"], "none": []}
        for name in scoring:
            flag = name if name not in names_of(EvaluationSettings) else SCORE_PREFIX + name
            del self.settings[flag]
            if name not in usable.get(self.protocol, scoring.keys() - {"frames", "dino"}):
                raise GsstError(f"--{flag.replace('_', '-')} does nothing with --protocol {self.protocol}.")
        self.scoring: dict[str, Any] = scoring | {"vgg": settings.get("vgg")}
        if self.method == "stylos" and not settings.get("refine"):
            self.settings.pop("vgg", None)  # It is for the scores alone.
        self.scoring_stamp = settings_stamp({"protocol": self.protocol, **self.scoring})

    def plan(
        self, scenes: list[Path], styles: list[Path], folder: Path, format: str
    ) -> tuple[list[Pair], list[Pair]]:
        """All pairs, and those with work left. A mistake that every pair would meet is refused here."""
        shaping = {name: value for name, value in self.settings.items() if name != "save_every"}
        shaping |= {"method": self.method, "preset": self.preset, "cameras": self.cameras}
        if any(folder.resolve().is_relative_to(style.resolve()) for style in styles):
            raise GsstError(
                f"{folder} is among the styles, so its pictures would become styles. Move it out."
            )
        pictures = find_pictures(styles)
        pairs = list_pairs(scenes, pictures, folder, "." + format.lstrip("."), shaping)
        (stylos.checked_settings if self.method == "stylos" else gast.gast_settings)(self.request(pairs[0]))
        for scene in scenes:
            check_outside(scene, folder / TABLE)
        files = [folder / name for name in (TABLE, GRID, SUMMARY)]
        check_outputs(
            files, [*scenes, *pictures], force=self.force or read_record(folder / SUMMARY) is not None
        )
        if self.force:
            return pairs, pairs
        for pair in pairs:
            pair.check_free()
        return pairs, [pair for pair in pairs if not self._is_complete(pair)]

    def request(self, pair: Pair) -> Request:
        resume = not self.force and pair.beside(CHECKPOINT).exists()
        settings = self.settings | {"resume": resume, "force": self.force or pair.record() is not None}
        arguments = (pair.scene, pair.style, pair.output, self.method, self.preset, self.cameras, self.device)
        return replace(file_request(*arguments, settings), facts={"batch": pair.stamp})

    def complete(self, pair: Pair) -> None:
        if self.force or not pair.is_stylized():
            run_request(self.method, self.request(pair))
        splats, cameras = load(pair.output).to(self.device), load_cameras(pair.beside(CAMERAS))
        with torch.no_grad():
            shown = render(
                splats,
                cameras[0].resized(min(2 * _THUMBNAIL_SIDE, max(cameras.sizes[0]))),
                near=depth_range(splats, cameras).near,
            )
        save_png(shown.color[0], pair.beside(THUMBNAIL))
        if self.protocol == "none" or self.evaluation(pair):
            return
        if (earlier := read_record(pair.beside(EVALUATION))) and not self._is_current(earlier):
            logger.info(
                f"{pair} was scored under protocol {earlier.get('protocol')}. "
                f"Scoring it again under protocol {self.protocol_version}."
            )
        found: Evaluation | SequenceEvaluation
        if self.protocol == "stylos":
            found = evaluate_sequence(splats, cameras, pair.style, device=self.device, **self.scoring)
        else:
            original = gast.scene_file(self.request(pair))
            scoring = self.scoring | self._painted_depth(pair)
            found = evaluate(splats, original, pair.style, cameras, device=self.device, **scoring)
        save_png(found.sheet, pair.beside(EVALUATION).with_suffix(".png"))
        write_record(found.record | {"batch": self._evaluation_stamp(pair)}, pair.beside(EVALUATION))

    def evaluation(self, pair: Pair) -> dict[str, Any] | None:
        """Its record, if it is of the present result, settings and protocol."""
        record = read_record(pair.beside(EVALUATION)) or {}
        is_valid = self._is_current(record) and record.get("batch") == self._evaluation_stamp(pair)
        return record if is_valid else None

    def _is_current(self, evaluation: Mapping[str, Any]) -> bool:
        return evaluation.get("protocol") == self.protocol_version

    def _painted_depth(self, pair: Pair) -> dict[str, Any]:
        """The keywords for the style's depth. The record has what `auto` came to, which may since differ."""
        look, record = self.request(pair).look, pair.record()
        assert record
        source = record["styles"][0]["depth"] if look.style_depth[0] == "auto" else look.style_depth[0]
        return {"style_depth": source, "depth_model": look.depth_model}

    def _evaluation_stamp(self, pair: Pair) -> str:
        return digest([self.scoring_stamp, pair.stamp, (pair.record() or {}).get("outputs")])

    def _is_complete(self, pair: Pair) -> bool:
        is_scored = self.protocol == "none" or self.evaluation(pair) is not None
        return pair.is_stylized() and pair.beside(THUMBNAIL).is_file() and is_scored


def _failure_of(work: Callable[[Pair], object], pair: Pair) -> str | None:
    try:
        work(pair)
    except Exception as error:
        is_users = isinstance(error, GsstError | OSError)
        message = str(error) if is_users else f"{type(error).__name__}: {error}"
        logger.warning(f"{pair} failed. {message}", exc_info=not is_users)
        return message
    return None


def _reconstruct_captures(job: _Job, pairs: Sequence[Pair], ranks: Ranks) -> dict[Pair, str]:
    """Before any pair, so that two processes never fit one capture. Gives the pairs that lost theirs."""
    firsts = {pair.scene: pair for pair in reversed(pairs)} if job.method == "gast" else {}

    def reconstruct(pair: Pair) -> None:
        if is_capture(pair.scene):
            gast.scene_file(job.request(pair))

    own = {
        pair.scene: _failure_of(reconstruct, pair)
        for pair in list(firsts.values())[ranks.rank :: ranks.count]
    }
    failed = {scene: error for part in ranks.gather(own) for scene, error in part.items() if error}
    return {pair: failed[pair.scene] for pair in pairs if pair.scene in failed}


def _report(job: _Job, pairs: Sequence[Pair], errors: Mapping[Pair, str], folder: Path) -> BatchResult:
    rows: list[dict[str, Any]] = []
    values: dict[str, dict[Path, list[float]]] = defaultdict(lambda: defaultdict(list))
    for pair in pairs:
        row = {
            "scene": pair.names[0],
            "style": pair.names[1],
            "status": "failed" if pair in errors else "done",
        }
        numbers = {}
        if pair not in errors:
            if not (record := pair.record()):
                raise GsstError(
                    f"{pair.beside(RECORD)} was made but is not there. Put output on a shared disk."
                )
            numbers = {"seconds": record["seconds"], **(job.evaluation(pair) or {}).get("scores", {})}
        rows.append({**row, **numbers, "error": errors.get(pair)})
        for name, value in numbers.items():
            if value is not None:
                values[name][pair.scene].append(value)
    means = {name: fmean(map(fmean, by_scene.values())) for name, by_scene in values.items()}
    summary = job.recorder.record(
        "batch",
        finished=not errors,
        protocol=job.protocol,
        protocol_version=job.protocol_version,
        means=means,
        pairs=rows,
    )
    write_record(summary, folder / SUMMARY)
    write_csv([*rows, {"status": "mean", **means}], folder / TABLE)
    _save_grid(pairs, errors, folder / GRID)
    logger.info(f"Wrote {folder / TABLE} and {folder / GRID}.")
    return BatchResult(rows, means, job.protocol)


def _save_grid(pairs: Sequence[Pair], errors: Mapping[Pair, str], path: Path) -> None:
    """The styles, and below them a row for each scene."""
    styles = {pair.style: pair.names[1] for pair in pairs}
    side = max(1, min(_THUMBNAIL_SIDE, _GRID_SIDE // max(len(styles), len(pairs) // len(styles) + 1)))

    def picture(file: Path | None) -> Any:
        try:
            return to_image(load_image(file, side) if file else torch.zeros(1, 1, 3))
        except GsstError:
            return picture(None)

    files = [*styles, *(None if pair in errors else pair.beside(THUMBNAIL) for pair in pairs)]
    labels = [*styles.values(), *(f"{pair.names[0]}{': failed' * (pair in errors)}" for pair in pairs)]
    save_png(
        contact_sheet(
            list(map(picture, files)), labels, columns=len(styles), cell=(side, side * 3 // 4 or 1)
        ),
        path,
    )
