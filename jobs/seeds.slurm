#!/bin/bash
# An array over seeds, one core each. Task N runs with seed N into JOB.N.h5, and requeues itself
# until it is finished. An option that ends in =%a gets N too, here for new disorder samples:
#
#     sbatch --array=1-64 jobs/seeds.slurm JOB.toml --set model.seed=%a
#     pytemper report JOB.*.h5
#
# Submit it with pytemper's environment active.
#SBATCH --job-name=pytemper
#SBATCH --array=1-16
#SBATCH --ntasks=1
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@30
#SBATCH --requeue
#SBATCH --open-mode=append

name=$(basename -- "${1:?give the job file}" .toml)
seed=$SLURM_ARRAY_TASK_ID
task=${SLURM_ARRAY_JOB_ID}_$seed
options=("${@:2}")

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
left=$(retry squeue -h -j "$task" -o %L)
[[ $left == *:* ]] || left=UNLIMITED

status=75
if ((!signalled)); then
  python -m pytemper run "$1" --output="$name.$seed.h5" --set "seed=$seed" \
    --wall-time "$left" "${options[@]/%=\%a/=$seed}" &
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
  answer=$(retry squeue -h -j "$task" -o %T) && state=$answer
  [[ $state == RUNNING ]] && retry scontrol requeue "$task"
fi
exit "$status"
