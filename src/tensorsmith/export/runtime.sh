# ts_run [+PREFIX]... [NAME=VALUE]... -- PROGRAM ARGUMENT...: run a program in a clean environment, as a build
# does. It also gets those settings, and the user's variables whose names start with a PREFIX.
ts_run() {
  local settings=() name
  for name in "${ts_kept_variables[@]}"; do [ -z "${!name+set}" ] || settings+=("$name=${!name}"); done
  settings+=(LANG=C.UTF-8)
  while [ "$1" != -- ]; do
    if [[ $1 == +* ]]; then
      for name in $(compgen -e -- "${1#+}"); do settings+=("$name=${!name}"); done
    else
      settings+=("$1")
    fi
    shift
  done
  shift
  # Through sh, because env would take a program's path that holds = for a setting.
  env -i "${settings[@]}" /bin/sh -c 'exec "$@"' sh "$@"
}

# ts_write FILE: standard input into a file. An unchanged file keeps its time, so nothing is rebuilt.
ts_write() {
  mkdir -p "$(dirname "$1")"
  cat > "$1.new"
  if cmp -s "$1.new" "$1"; then rm "$1.new"; else mv "$1.new" "$1"; fi
}

# ts_write_programs: write out the Python programs that this script carries, and find a Python for them.
ts_write_programs() {
  local name programs folder=$TS_CACHE/exported/python
  programs=$(compgen -A function ts_program_) || return 0
  for name in $programs; do "$name"; done
  for TS_TOOL_PYTHON in "${TS_TOOL_PYTHON:-python3}" python3.{15..8} "$folder/bin/python"; do
    if "$TS_TOOL_PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 8))' 2> /dev/null; then return; fi
  done
  echo "This script needs Python 3.8 or later, and takes it from conda-forge." >&2
  ts_conda "$folder" python
}

# ts_call MODULE.FUNCTION ARGUMENT...: call one of those programs, which are the ones that a build runs.
ts_call() {
  TS_CACHE=$TS_CACHE TS_SOURCES=$TS_SOURCES TS_OFFLINE=$TS_OFFLINE TS_MIRROR=$TS_MIRROR \
    "$TS_TOOL_PYTHON" -I -c 'import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module("standalone", run_name="__main__")' \
    "$TS_WORK/programs" "$@"
}

# uv makes the Python environments. Where it is not installed, pip puts it in the build's own folder.
uv() {
  local program
  if ! program=$(type -P uv); then
    program=$TS_CACHE/exported/uv/bin/uv
    [ -x "$program" ] || PIP_USER=0 "${TS_TOOL_PYTHON:-python3}" -m pip install --quiet --upgrade \
      ${TS_OFFLINE:+--no-index} --target "$TS_CACHE/exported/uv" uv >&2 || return
  fi
  "$program" ${TS_OFFLINE:+--offline} "$@"
}

# ts_conda FOLDER SPEC...: replace the folder with a prefix of conda-forge's packages.
ts_conda() {
  local program=${MAMBA_EXE:-}
  if [ ! -x "$program" ] && ! program=$(type -P micromamba); then
    echo "This step needs micromamba on PATH, to install from conda-forge: ${*:2}" >&2
    return 1
  fi
  rm -rf -- "${1:?}"
  "$program" create --yes --quiet ${TS_OFFLINE:+--offline} --root-prefix "$TS_CACHE/micromamba" \
    --override-channels --channel "${TENSORSMITH_CONDA_CHANNEL:-conda-forge}" --prefix "$@"
}

# ts_step NAME KEY INDEX: run a step, unless it finished with the same commands and no earlier step ran since.
ts_step() {
  local state=$TS_WORK/finished/$1 name
  current=$1
  if [ -z "$redo" ] && [ "$1" != "$from" ] && [ -f "$state" ] && [ "$(head -n 1 "$state")" = "# $2" ]; then
    echo "[$1] up to date" >&2
    # shellcheck source=/dev/null
    . "$state"
  else
    redo=yes
    for name in "${steps[@]:$3}"; do rm -f "$TS_WORK/finished/$name"; done
    echo "[$1]" >&2
    "step_$1"
    {
      echo "# $2"
      for name in "${!TS_@}"; do
        [[ $name =~ ^TS_(CACHE|WORK|OUT|JOBS|MEMORY_MB|HOST_PATH|OFFLINE|MIRROR|TOOL_PYTHON)$ ]] || printf '%s=%q\n' "$name" "${!name}"
      done
    } > "$state.new"
    mv "$state.new" "$state"
  fi
  if [ "$1" = "$until" ]; then exit 0; fi
}

# ts_start [--from STEP] [--until STEP]: read the options, and wait for any other run in this folder.
ts_start() {
  redo='' from='' until='' current=''
  while [ $# -gt 0 ]; do
    if [[ $1 != --from && $1 != --until ]] || [[ " ${steps[*]} " != *" ${2:-} "* ]]; then
      echo "usage: $0 [--from STEP] [--until STEP], where STEP is one of: ${steps[*]}" >&2
      exit 2
    fi
    if [ "$1" = --from ]; then from=$2; else until=$2; fi
    shift 2
  done
  mkdir -p "$TS_WORK/finished" "$TS_OUT"
  TS_OUT=$(realpath "$TS_OUT")
  exec 9> "$TS_WORK/lock"
  if command -v flock > /dev/null; then flock 9; fi
  ts_write_programs
  trap '[ $? = 0 ] || ts_failed' EXIT
}

# ts_failed: say where it stopped. What was built is delivered even after a failed check, with a note beside it.
ts_failed() {
  echo "The $current step did not finish. Run this again to continue from it." >&2
  [[ $current == audit || $current == verify ]] && [ -f "${TS_ARTIFACT:-}" ] || return 0
  local result=$TS_OUT/${TS_ARTIFACT##*/}
  if [ -e "$result" ] && [ ! -e "$result.UNVERIFIED.txt" ]; then result=$TS_OUT/unverified/${result##*/}; fi
  mkdir -p "${result%/*}"
  printf 'Kept, but unverified: %s\nThe %s step failed. Check it again with: tensorsmith verify %q\n' \
    "$result" "$current" "$result" | tee "$result.UNVERIFIED.txt" >&2
  cp "$TS_ARTIFACT" "$result"
}

# ts_finish: deliver the checked result.
ts_finish() {
  local result=$TS_OUT/${TS_ARTIFACT##*/}
  cp "$TS_ARTIFACT" "$TS_OUT/.result.new"
  mv "$TS_OUT/.result.new" "$result"
  rm -f "$result.UNVERIFIED.txt"
  if [ "$TS_ARTIFACT_KIND" = wheel ]; then
    echo "Install it with: pip install$(printf ' %q' "$result" ${ts_runtime_packages[@]+"${ts_runtime_packages[@]}"})"
  else
    printf 'Unpack it with: tar -xf %q\n' "$result"
  fi
}
