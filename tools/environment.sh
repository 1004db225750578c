# Sourced by tools/demo, tools/test and .ci/run.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
test_extras=test,view,video,poses,train
venv=$root/.venv
torch=torch==2.13.0 # the release that CI tests

stop() {
  echo "Error: $*" >&2
  exit 1
}

# set_up EXTRAS: makes and activates .venv, with gsst built from this checkout. A repeat takes seconds.
set_up() {
  local python=${PYTHON:-python3} needs
  command -v "${CXX:-c++}" >/dev/null || stop "gsst needs a C++ compiler. On Debian or Ubuntu: apt install g++"
  if [[ ! -f $venv/bin/activate ]]; then
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
      stop "gsst needs Python 3.11 or later. Name one with PYTHON=python3.12, say."
    "$python" -m venv "$venv"
  fi
  source "$venv/bin/activate"

  # CUDA code is slow to compile, so only for the GPUs that are here.
  if nvidia-smi --list-gpus &>/dev/null; then
    export CUDAARCHS=${CUDAARCHS:-native}
  else
    export GSST_CUDA=${GSST_CUDA:-OFF}
  fi

  echo "Setting up $venv. The first time takes a few minutes." >&2
  needs=$(python -c 'import sys, tomllib
print(*tomllib.load(sys.stdin.buffer)["build-system"]["requires"])' <"$root/pyproject.toml")
  # The environment may already have a torch of the user's choice.
  python -c 'import importlib.util as i; exit(not i.find_spec("torch"))' || needs+=" $torch"
  python -m pip install -qq $needs cmake ninja
  python -m pip install -qq --no-build-isolation --editable "$root[$1]"
}

# use_floors: makes `set_up` hold each dependency to its floor in pyproject.toml, in an environment of its own.
use_floors() {
  venv=$root/build/floors/venv
  torch=torch
  export PIP_CONSTRAINT=$root/build/floors/constraints.txt SKBUILD_BUILD_DIR=build/floors/kernels
  mkdir -p "$root/build/floors"
  "${PYTHON:-python3}" "$root/tools/floors.py" >"$PIP_CONSTRAINT"
}

# start NAME COMMAND...: runs a command in the background, keeping its output for `finish`.
names=()
processes=()
start() {
  local name=$1
  shift
  mkdir -p "$root/build/logs"
  # Job control gives the command a process group of its own, which the trap can end as a whole.
  set -m
  "$@" >"$root/build/logs/$name.log" 2>&1 </dev/null &
  set +m
  names+=("$name")
  processes+=($!)
  trap 'for process in "${processes[@]}"; do kill -- "-$process" 2>/dev/null || true; done' EXIT
}

# finish: waits for the started commands and shows their output. Fails if any of them did.
finish() {
  local index failed=()
  for index in "${!names[@]}"; do
    wait "${processes[index]}" || failed+=("${names[index]}")
    cat "$root/build/logs/${names[index]}.log"
  done
  names=()
  processes=()
  ((${#failed[@]} == 0)) || echo "Failed: ${failed[*]}" >&2
  ((${#failed[@]} == 0))
}

# step COMMAND...: shows and runs a command. A failure is named, and remembered in `status`.
status=0
step() {
  local began=$SECONDS outcome=passed
  echo "== $*"
  "$@" || { outcome=FAILED && status=1; }
  echo "== $outcome in $((SECONDS - began)) s: $*"
}
