#!/usr/bin/env bash
# `fairnessbench baseline`, from flags or the variables below.
set -eo pipefail
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/scripts/environment.sh"

from_variable --tasks all_tasks
from_variable --log-dir log_dir
fairnessbench baseline "${flags[@]}" "$@"
