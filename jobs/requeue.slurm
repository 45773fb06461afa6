#!/bin/bash
# One MPI job that requeues itself until it is finished:
#
#     sbatch jobs/requeue.slurm JOB.toml [options of pytemper run]
#
# Submit it with pytemper's environment active. PYTEMPER_LAUNCHER, such as "srun --mpi=pmix",
# takes the place of mpirun.
#SBATCH --job-name=pytemper
#SBATCH --ntasks=16
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@30
#SBATCH --requeue
#SBATCH --open-mode=append

: "${1:?give the job file}"
read -ra launcher <<<"${PYTEMPER_LAUNCHER:-mpirun}"

"${launcher[@]}" -n "$SLURM_NTASKS" python -m pytemper run "$@" \
  --wall-time "$(squeue -h -j "$SLURM_JOB_ID" -o %L)" &
run=$! signalled=0

# Only this shell gets Slurm's signals. Every launcher passes USR1 on, and leaves time to write.
trap 'signalled=1; kill -USR1 "$run"' USR1 TERM
while kill -0 "$run" 2>/dev/null; do wait "$run"; done
wait "$run"
status=$?

# 75 is "stopped early", and a signal may come before Python listens. A cancelled job stays so.
if ((status == 75 || (status && signalled))); then
  [[ $(squeue -h -j "$SLURM_JOB_ID" -o %T) == RUNNING ]] && scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
