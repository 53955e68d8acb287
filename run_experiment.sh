#!/usr/bin/env bash
# `fairnessbench run`, from flags or the variables below. With no tasks, models or file, it runs the demo.
set -eo pipefail
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/scripts/environment.sh"

from_variable --log-dir log_dir
case " $* ${all_tasks:+--tasks}${models:+--models}" in
    *--tasks* | *--models* | *.toml* | *--help*) ;;
    *) fairnessbench demo "${flags[@]}" "$@" ;;
esac
from_variable --tasks all_tasks
from_variable --models models
from_variable --edit-script-model edit_script_model
from_variable --fast-llm fast_llm
fairnessbench run "${flags[@]}" "$@"
