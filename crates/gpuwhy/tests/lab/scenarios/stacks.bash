# shellcheck shell=bash
# shellcheck disable=SC2016 # Inner shells expand their own.

columns() { # columns FLAGS…: each of four calls has an array of 24 MB
  gfortran "$@" -x f95 -ffree-form - -o columns <<'F'
real(8) :: flux(4)
!$omp parallel do
do i = 1, 4
  call column(flux(i))
end do
end
recursive subroutine column(flux)
real(8) :: flux, tau(3000, 1000)
call random_number(tau); flux = sum(tau)
end
F
}

frames() { # frames FLAGS…: `frames BYTES DEPTH [thread]`
  app frames -pthread "$@" <<< '#include <pthread.h>
long bytes, depth;
void *down(void *left) { char frame[bytes]; memset(frame, 1, bytes); if (left) down(left - 1); return 0; }
int main(int c, char **v) {
  pthread_t t; bytes = atol(v[1]), depth = atol(v[2]);
  return c > 3 ? pthread_create(&t, 0, down, (void *)depth) || pthread_join(t, 0) : !!down((void *)depth);
}'
}

# scenario stack_of_fortran; expect: stack-limit; names: needs at least 22.9 MiB; also: fix; also at: events; needs: gfortran; at plain: may be missed
stack_of_fortran() { columns; ulimit -Ss 65536; healthy ./columns; ulimit -Ss 8192; broken ./columns; cured ./columns; }

# scenario stack_of_openmp_threads; expect: stack-limit; names: OMP_STACKSIZE is 4M; also: fix; needs: gfortran; at plain: may be missed
stack_of_openmp_threads() {
  columns -fopenmp; ulimit -Ss 65536; export OMP_NUM_THREADS=2
  healthy ./columns; export OMP_STACKSIZE=4M; broken ./columns; cured ./columns
}

# scenario stack_of_a_thread; expect: stack-limit; names: a thread of frames; also: prove; at plain: may be missed
stack_of_a_thread() {
  frames -fstack-clash-protection; ulimit -Ss 8192
  healthy ./frames 1000 0 thread; broken ./frames 30000000 0 thread; cured ./frames 30000000 0 thread
}

# scenario stack_at_its_hard_limit; expect: stack-limit; names: the hard limit is too low; at plain: may be missed
stack_at_its_hard_limit() { frames; ulimit -s 8192; healthy ./frames 1000 0; broken ./frames 30000000 0; }

# scenario stack_of_a_rank; expect: stack-limit; names: mpirun does not pass; needs: ip mpicc mpirun; at plain: may be missed
stack_of_a_rank() {
  mpicc -x c - -o halo <<< '#include <mpi.h>
#include <stdlib.h>
#include <string.h>
int main(int c, char **v) { MPI_Init(&c, &v); char halo[atol(v[1])]; memset(halo, 0, sizeof halo); return MPI_Finalize(); }'
  local job=(mpirun --allow-run-as-root --oversubscribe -n 2 ./halo)
  ip link set lo up; ulimit -Ss 8192; healthy "${job[@]}" 1000; broken "${job[@]}" 30000000; cured "${job[@]}" 30000000
}

# scenario stack_filled_by_a_recursion; expect: undetermined
stack_filled_by_a_recursion() { frames; ulimit -Ss 8192; healthy ./frames 32768 9; broken ./frames 32768 -1; }

# scenario stack_asked_for_an_absurd_size; expect: undetermined
stack_asked_for_an_absurd_size() { frames; ulimit -Ss 8192; healthy ./frames 8 0; broken ./frames $((1 << 45)) 0; }

# scenario threads_for_the_whole_node; expect: cpu-oversubscribed; names: asks for 64 threads, and the job has 1 core; needs: taskset
threads_for_the_whole_node() {
  taskset -pc "$(taskset -pc $$ | grep -o '[0-9]*$')" $$
  OMP_NUM_THREADS=2 sound; OMP_NUM_THREADS=64 unsound
}

# scenario threads_are_not_why_it_failed; expect: no-environment-cause; needs: python3
threads_are_not_why_it_failed() { export OMP_NUM_THREADS=9999; healthy python3 -c '[0][0]'; broken python3 -c '[0][1]'; }
