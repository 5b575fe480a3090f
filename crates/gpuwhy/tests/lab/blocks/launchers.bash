# shellcheck shell=bash

open_mpi() { ip link set lo up; export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_if_base_do_not_resolve=1; }

slurm_that_says() { # slurm_that_says REASON: ./job asks for two hours, and sbatch takes only the partition's limit
  mkdir bin; PATH=$PWD/bin:$PATH; printf '%s\n' '#!/bin/sh' '#SBATCH -t 2:00:00' > job
  printf '%s\n' '#!/bin/sh' "[ \"\$1\" = --time=00:30:00 ] || ! echo 'sbatch: error: Batch job submission failed: $1' >&2" > bin/sbatch
  printf '%s\n' '#!/bin/sh' 'echo PartitionName=main Default=YES MaxTime=00:30:00 State=UP' > bin/scontrol
  chmod +x bin/*; ln -s /bin/true bin/sinfo
}
