#!/usr/bin/env bash
# `fairnessbench eval`, from flags or the variables below.
set -eo pipefail
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/scripts/environment.sh"

from_variable --tasks all_tasks
from_variable --models models
from_variable --log-dir log_dir
from_variable --json-folder json_folder
from_variable --eval-model eval_model
fairnessbench eval "${flags[@]}" "$@"
