#!/usr/bin/env bash
# Installs what the tests need, and runs them. Arguments go to pytest.
set -eo pipefail
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/scripts/environment.sh"

install dev local cluster
cd "$root"
exec "$venv/bin/python" -m pytest --numprocesses 2 --dist loadfile "$@"
