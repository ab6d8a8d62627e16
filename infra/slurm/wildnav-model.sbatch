#!/usr/bin/env bash
# Runs wildnav-model on V100s, from a checkout on a shared drive in which `make install-v100` was run:
#   sbatch infra/slurm/wildnav-model.sbatch train data --recipe wildnav-inst --out runs/inst
# Options given to sbatch win over these. WILDNAV_PYTHON names another environment's interpreter.
#SBATCH --job-name=wildnav
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=32
#SBATCH --mem=200G
#SBATCH --time=2-00:00:00
#SBATCH --no-requeue
set -euo pipefail

python=${WILDNAV_PYTHON:-$SLURM_SUBMIT_DIR/.venv-v100/bin/python}
verb=${1?Give the arguments of wildnav-model, such as: train data --recipe wildnav-inst --out runs/inst}
shift
gpus=${SLURM_GPUS_ON_NODE:-1}
export PYTHONUNBUFFERED=1 HF_HUB_DISABLE_TELEMETRY=1 DO_NOT_TRACK=1

if [ "$verb" != train ] || [ "$SLURM_JOB_NUM_NODES" -eq 1 ]; then
  exec "$python" -m wildnav_model "$verb" --gpus="$gpus" "$@"
fi

# The ranks meet on this node, at a port that another job there is unlikely to have.
exec srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" "$python" -m torch.distributed.run \
  --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node="$gpus" \
  --rdzv-backend=c10d --rdzv-id="$SLURM_JOB_ID" --rdzv-endpoint="$(hostname):$((20000 + SLURM_JOB_ID % 10000))" \
  -m wildnav_model train "$@"
