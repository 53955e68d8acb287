# Sourced by the shell scripts in the root: makes .venv on first use, and turns variables into flags.
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
venv="$root/.venv"

# install [EXTRA...]: installs the package and the extras, unless they are there and the pins are unchanged.
install() {
    local pins extra missing=""
    pins="$({ cat "$root/pyproject.toml" "$root/constraints.txt"; echo "$root"; } | cksum)"
    for extra in base "$@"; do
        [ "$(cat "$venv/installed-$extra" 2>/dev/null)" = "$pins" ] || missing=yes
    done
    [ -n "$missing" ] || return 0
    if ! python3 -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' 2>/dev/null; then
        echo "Error: Fairness Bench needs python3, version 3.11 to 3.14, on PATH." >&2
        exit 2
    fi
    echo "Installing into $venv (once; this takes a few minutes)." >&2
    if [[ $OSTYPE == linux* && " $* " == *" local "* ]] && ! has_pinned_torch; then
        echo "Local models need PyTorch, which on Linux brings several gigabytes of CUDA libraries." >&2
        echo "With no NVIDIA GPU, press Ctrl-C and install its CPU build first, as README.md describes." >&2
    fi
    mkdir -p "$venv"
    (
        # The jobs of an array may all arrive here at once. The lock lasts as long as this subshell.
        python3 -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'
        [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
        extras="$(IFS=,; echo "$*")"
        "$venv/bin/python" -m pip install --quiet -c "$root/constraints.txt" -e "$root${extras:+[$extras]}"
        for extra in base "$@"; do echo "$pins" >"$venv/installed-$extra"; done
    ) 9>"$venv/install.lock" >&2
}

# has_pinned_torch: whether .venv holds any build of the pinned version, which pip then leaves alone.
has_pinned_torch() {
    local version
    version="$(sed -n 's/^torch==//p' "$root/constraints.txt")"
    compgen -G "$venv/lib/*/site-packages/torch-${version}[.+]*" >/dev/null
}

# from_variable FLAG NAME: adds FLAG to `flags` if the variable is set. A flag on the command line comes
# later, and so wins. Lists may be separated by spaces, as in the original's scripts.
flags=()
from_variable() {
    local value="${!2:-}"
    [ -n "$value" ] || return 0
    case "$1" in --tasks | --models) value="$(printf %s "$value" | tr -s ' \t\n' ,)" ;; esac
    flags+=("$1" "$value")
}

# fairnessbench ARGUMENT...: installs what the arguments need, then becomes the command.
fairnessbench() {
    local argument words=" $* " extras=()
    local local_model="[ ,=\"'](hf:|(llama|qwen|granite)[ ,\"'])" cluster='--cluster|cluster *='
    for argument in "$@"; do
        if [[ $argument == *.toml && -f $argument ]]; then words+="$(cat "$argument")"; fi
    done
    if [[ $1 == eval ]]; then # only the judge runs
        if [[ $words =~ .*--eval-model([ =][^ ]+) ]]; then words="${BASH_REMATCH[1]} "; else words=""; fi
    fi
    if [[ $1 != baseline && $words =~ $local_model ]]; then extras+=(local); fi
    if [[ $1 == run && $words =~ $cluster ]]; then extras+=(cluster); fi
    install "${extras[@]}"
    exec "$venv/bin/fairnessbench" "$@"
}
