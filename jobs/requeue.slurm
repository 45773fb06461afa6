#!/bin/bash
# One MPI job that requeues itself until it is finished:
#
#     sbatch jobs/requeue.slurm JOB.toml [options of pytemper run]
#
# Submit it with pytemper's environment active. PYTEMPER_LAUNCHER, such as "srun --mpi=pmix",
# takes the place of mpiexec.
#SBATCH --job-name=pytemper
#SBATCH --ntasks=16
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@30
#SBATCH --requeue
#SBATCH --open-mode=append

: "${1:?give the job file}"
# Intel MPI's mpirun dies on USR1, but its mpiexec passes it on, as MPICH's and Open MPI's do.
read -ra launcher <<<"${PYTEMPER_LAUNCHER:-mpiexec}"

# A busy controller may fail to answer.
retry() {
  for pause in 1 2 4 8; do "$@" && return; sleep "$pause"; done
  "$@"
}

# Slurm signals this shell, and kills what is left of the job once the shell ends. So the shell
# asks the run to checkpoint, with USR1, and waits for it.
run='' signalled=0 state=RUNNING
# shellcheck disable=SC2317  # the traps call it
stop() { signalled=1; [[ $run ]] && kill -USR1 "$run" 2>/dev/null; }
trap stop USR1
trap 'state=ENDING; stop' TERM

# If the time left is unknown, the USR1 that Slurm sends before the limit stops the run.
left=$(retry squeue -h -j "$SLURM_JOB_ID" -o %L)
[[ $left == *:* ]] || left=UNLIMITED

status=75
if ((!signalled)); then
  "${launcher[@]}" -n "$SLURM_NTASKS" python -m pytemper run "$@" --wall-time "$left" &
  run=$!
  while kill -0 "$run" 2>/dev/null; do wait "$run"; done
  wait "$run"
  status=$?
fi
run=''
trap - TERM

# 75 is "stopped early"; a signal that comes while Python starts gives another status. A cancelled
# job is not requeued: if Slurm does not say whether it is, the TERM that came with it does.
if ((status == 75 || (status && signalled))); then
  answer=$(retry squeue -h -j "$SLURM_JOB_ID" -o %T) && state=$answer
  [[ $state == RUNNING ]] && retry scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
