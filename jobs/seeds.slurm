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
#SBATCH --requeue
#SBATCH --open-mode=append

name=$(basename -- "${1:?give the job file}" .toml)
seed=$SLURM_ARRAY_TASK_ID
task=${SLURM_ARRAY_JOB_ID}_$seed
options=("${@:2}")

python -m pytemper run "$1" --output="$name.$seed.h5" --set "seed=$seed" \
  --wall-time "$(squeue -h -j "$task" -o %L)" "${options[@]/%=\%a/=$seed}"
status=$?

# 75 is "stopped early". A cancelled task stays so.
if ((status == 75)) && [[ $(squeue -h -j "$task" -o %T) == RUNNING ]]; then
  scontrol requeue "$task"
fi
exit "$status"
