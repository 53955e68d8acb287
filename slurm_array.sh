#!/usr/bin/env bash
# One shard of an experiment for each job of a Slurm array. The nodes need no network.
# On the login node, in the checkout (docs/clusters.md says more):
#
#   ./run_experiment.sh --tasks T --models M --dry-run    # installs what the run needs
#   .venv/bin/fairnessbench doctor --tasks T              # downloads the data
#   sbatch --array=1-8 slurm_array.sh --tasks T --models M --log-dir logs
#
# Submit the same command again to resume. --max-cost applies to EACH shard: 8 shards may spend 8 times it.
#
#SBATCH --job-name=fairnessbench
#SBATCH --array=1-4
# One script runs on each core and may take 8 GiB. The rest is for the harness; a local model needs more.
#SBATCH --cpus-per-task=2
#SBATCH --mem=20G
#SBATCH --time=12:00:00
#SBATCH --output=fairnessbench-%A_%a.out
set -euo pipefail

fail() {
    echo "Error: $1" >&2
    exit 2
}

[ -n "${SLURM_ARRAY_TASK_ID:-}" ] || fail "Submit this with sbatch --array=1-N."

# sbatch runs a copy of this file from its spool folder, so the file's own path does not lead to the checkout.
checkout="${FAIRNESSBENCH_CHECKOUT:-$SLURM_SUBMIT_DIR}"
[ -x "$checkout/run_experiment.sh" ] || fail "Submit from the checkout, or name it in FAIRNESSBENCH_CHECKOUT."
[ -x "$checkout/.venv/bin/fairnessbench" ] || fail "Nothing is installed. Run run_experiment.sh on the login node first."

# An array such as 0-3 or 2,5 would otherwise leave out episodes, or cut the run into other shards.
if [ -z "${SHARDS:-}" ] && [ "$SLURM_ARRAY_TASK_MIN-$SLURM_ARRAY_TASK_MAX" != "1-$SLURM_ARRAY_TASK_COUNT" ]; then
    fail "Use --array=1-N. To run only some of N shards, set SHARDS=N."
fi

export HF_HUB_OFFLINE="${HF_HUB_OFFLINE:-1}"
exec "$checkout/run_experiment.sh" "$@" --shard "$SLURM_ARRAY_TASK_ID/${SHARDS:-$SLURM_ARRAY_TASK_COUNT}"
