# Sourced by the shell scripts in the root: makes .venv on first use, and turns variables into flags.
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
venv="$root/.venv"

# install [EXTRA...]: installs the package and the extras, unless they are there and the pins are unchanged.
# `quick` counts as an extra: the part of `dev` that the quick tests need.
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
    echo "Installing into $venv (once; this takes a minute or a few)." >&2
    mkdir -p "$venv"
    (
        # The jobs of an array may all arrive here at once. The lock lasts as long as this subshell.
        python3 -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'
        cd "$root"
        [ -x "$venv/bin/pip" ] || python3 -m venv --without-pip "$venv"
        requirements=() extras=""
        for extra in "$@"; do
            case "$extra" in
                quick) requirements+=(hypothesis jsonschema psutil pytest pytest-xdist) ;; # dev brings PyTorch
                *) extras+="${extras:+,}$extra" ;;
            esac
        done
        requirements+=(-e ".${extras:+[$extras]}")
        if [[ $extras =~ local|dev ]]; then install_torch; fi
        if ! uv_install pip "${requirements[@]}"; then
            [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
            pip_install "${requirements[@]}"
        fi
        # Scripts cannot write bytecode in the sandbox, so it is made here. The demo waits only for what it needs.
        compile=("$venv/bin/python" -W ignore -m compileall -qq -x 'site-packages/.*/tests/')
        if [ $# = 0 ]; then
            "${compile[@]}" -j0 "$venv"/lib/*/site-packages/{numpy,pandas,scipy,sklearn} || true
            nice "${compile[@]}" "$venv/lib" &>/dev/null 9>&- &
        else
            "${compile[@]}" -j0 "$venv/lib" || true # some packages hold files for other versions of Python
        fi
        for extra in base "$@"; do echo "$pins" >"$venv/installed-$extra"; done
    ) 9>"$venv/install.lock" >&2
}

# venv_pip ARGUMENT...: pip, acting on .venv. Borrowing python3's saves the seconds that ensurepip takes.
venv_pip() {
    if [ ! -x "$venv/bin/pip" ] && python3 -m pip --python "$venv/bin/python" --version &>/dev/null; then
        python3 -m pip --python "$venv/bin/python" "$@"
    else
        [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
        "$venv/bin/python" -m pip "$@"
    fi
}

pip_install() {
    venv_pip install --quiet --no-compile -c constraints.txt "$@"
}

# uv_install REQUIREMENT...: several times as fast as pip. Fails where pip must do the work.
uv_install() {
    local settings section found index=""
    settings="$(venv_pip config list)" || return
    # uv reads none of pip's settings. It is told the index, and left out where pip may not go there directly.
    [[ ! $settings =~ \.(no-index|proxy)= ]] || return
    for section in global install :env:; do
        found="$(sed -n "s/^$section\.index-url='\(.*\)'$/\1/p" <<<"$settings")"
        index="${found:-$index}"
    done
    pip_install --only-binary uv uv==0.13.15 &>/dev/null || return
    (
        if [ -n "$index" ]; then export UV_DEFAULT_INDEX="$index"; fi
        "$venv/bin/uv" pip install --quiet --system-certs --python "$venv/bin/python" -c constraints.txt "$@"
    ) || { echo "Trying again with pip." && false; }
}

# install_torch: always with pip, whose settings may lead to a smaller build than the one that uv would fetch.
install_torch() {
    if has_pinned_torch; then return; fi
    if [[ $OSTYPE == linux* ]]; then
        echo "Local models need PyTorch, which on Linux brings several gigabytes of CUDA libraries."
        echo "With no NVIDIA GPU, press Ctrl-C and install its CPU build first, as README.md describes."
    fi
    pip_install torch
}

# has_pinned_torch: whether .venv holds any build of the pinned version, which uv and pip then leave alone.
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
