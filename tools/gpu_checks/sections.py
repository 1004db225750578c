"""The sections of tools/gpu_check. Nothing here imports gsst, which is not built until the first has run."""

import json
import os
import shutil
from pathlib import Path

from tools.gpu_checks.runner import FAILED, MISSED, NOT_RUN, PASSED, ROOT, Outcome, Runner

_PYTEST = ("-m", "pytest", "-q", "-p", "no:cacheprovider")
_OPERATOR_TESTS = (*_PYTEST, "python_tests/ops")


def build(runner: Runner) -> Outcome:
    """Also finds the VGG weights, which later sections need."""
    site = runner.folder / "site"
    shutil.rmtree(site, ignore_errors=True)
    outcome, _ = runner.python(
        *(
            "-m",
            "pip",
            "install",
            "-q",
            "--no-index",
            "--no-deps",
            "--no-build-isolation",
            "--target",
            site,
            ROOT,
        ),
        GSST_CUDA="ON" if runner.device == "cuda" else "OFF",
        CUDAARCHS=os.environ.get("CUDAARCHS", "native"),
    )
    if outcome.verdict == FAILED:
        return outcome
    runner.section = "weights"
    runner.environment.setdefault("GSST_WEIGHTS", str(ROOT / "offline/weights"))
    stand_ins = runner.folder / "weights"
    shutil.rmtree(stand_ins, ignore_errors=True)
    outcome, _ = runner.python("-m", "tools.gpu_checks.prepare", runner.device, stand_ins)
    if stand_ins.exists():
        runner.environment["GSST_WEIGHTS"] = str(stand_ins)
    return outcome


def info(runner: Runner) -> Outcome:
    program = "from gsst.cli.main import main; main()"
    outcome, text = runner.python("-c", program, "info", "--check", "--device", runner.device)
    agreed = sum(line.startswith("ok ") for line in text.splitlines())
    return outcome if outcome.verdict == FAILED else Outcome(PASSED, f"{agreed} comparisons with the CPU")


def tests(runner: Runner) -> Outcome:
    more = ("python_tests/networks/test_vgg.py", "python_tests/devices", "python_tests/compat")
    return runner.python(*_OPERATOR_TESTS, *more, "--backend", runner.device)[0]


def stylos(runner: Runner) -> Outcome:
    """The only check of the Stylos model in half precision. Its golden values are in ../shared."""
    outcome, _ = runner.python(*_PYTEST, "python_tests/stylos", "-k", "golden", "--backend", runner.device)
    if outcome.verdict == PASSED and "passed" not in outcome.detail:
        return Outcome(NOT_RUN, outcome.detail)
    return outcome


def sanitizer(runner: Runner, tool: str) -> Outcome:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if program is None or runner.device != "cuda":
        return Outcome(NOT_RUN, "compute-sanitizer is not installed" if program is None else "it needs a GPU")
    outcome, text = runner.python(
        *(*_OPERATOR_TESTS, "--backend", "cuda", "-m", "not slow"),
        under=(program, "--tool", tool, "--error-exitcode", "1", "--kernel-name", "kns=gsst"),
        PYTORCH_NO_CUDA_MEMORY_CACHING="1",  # or an overrun would land unseen in torch's pool
    )
    if "device not supported" in text.lower():
        return Outcome(NOT_RUN, "compute-sanitizer does not support this device or sandbox")
    return outcome


def stylize(runner: Runner) -> Outcome:
    size = ["--quick"] if runner.quick else []
    return runner.python("-m", "tools.gpu_checks.stylize", runner.device, runner.output, *size)[0]


def benchmark_names(runner: Runner) -> list[str]:
    runner.section = "benchmarks"
    outcome, _ = runner.python("-c", "from tools.benchmarks.__main__ import BENCHMARKS; print(*BENCHMARKS)")
    # A list that cannot be imported fails again, as a row of the table.
    return outcome.detail.split() if outcome.verdict == PASSED else ["list"]


def benchmark(runner: Runner, name: str) -> Outcome:
    path = runner.output / f"benchmark_{name}.json"
    path.unlink(missing_ok=True)
    options: list[str | Path] = ["--device", runner.device, "--json", path]
    if runner.data or (ROOT / "offline/data").is_dir():
        options += ["--data", (runner.data or ROOT / "offline/data").resolve()]
    outcome, text = runner.python("-m", "tools.benchmarks", name, *options, *["--quick"] * runner.quick)
    if outcome.verdict == FAILED:
        return outcome

    figures = json.loads(path.read_text())
    judged = [figure for figure in figures if figure["met"] is not None]
    lines = [
        f"{name}: {each['name']}: {each['value']:.4g} {each['unit']}"
        + (f"  [{each['target']}: {'met' if each['met'] else 'MISSED'}]" if judged else "")
        for each in judged or figures[:2]
    ]
    met = sum(figure["met"] for figure in judged)
    skipped = text.partition(f"{name}: skipped: ")[2].partition("\n")[0]
    if not figures:
        return Outcome(NOT_RUN, skipped)
    detail = f"{len(figures)} figures" + (f"; {met} of {len(judged)} targets met" if judged else "")
    return Outcome(
        PASSED if met == len(judged) else MISSED, detail + (skipped and f"; then skipped: {skipped}"), lines
    )
