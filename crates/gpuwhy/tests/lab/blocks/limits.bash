# shellcheck shell=bash

# shellcheck disable=SC2034 # The scenarios use it.
as_user=(setpriv --reuid=61988 --regid=61988 --clear-groups)

filter() { # filter NAME CALL ANSWER: a launcher that gives one call this answer, and starts its arguments
  app "$1" -DCALL="SYS_$2" -DANSWER="SECCOMP_RET_$3" <<'C'
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
int main(int argc, char **argv) {
  struct sock_filter code[] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, CALL, 0, 1),
    BPF_STMT(BPF_RET, ANSWER), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW) };
  struct sock_fprog program = {4, code};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
  return execvp(argv[1], argv + 1);
}
C
}

threads() { # a program that starts twelve threads, and says little if it cannot
  app threads -lpthread <<'C'
#include <pthread.h>
void *idle(void *_) { pause(); }
int main(void) { pthread_t t; for (int i = 0; i < 12; i++) if (pthread_create(&t, 0, idle, 0)) return puts("error -6"), 1; }
C
}

cgroup_files() { # cgroup_files NAME=TEXT…: the top cgroup of version 2, as a container sees it
  local file; tmpfs /sys/fs/cgroup
  for file; do echo "${file#*=}" > "/sys/fs/cgroup/${file%%=*}"; done
}

forking_driver() { # a stand-in libcuda that, like the real one, serves only the process that started it
  cuda_app unused <<< ''
  lib "$PWD/driver/libcuda.so.1" '
#include <fcntl.h>
#include <unistd.h>
static int owner;
int cuInit(void) { if (!owner) owner = getpid(), open("/dev/nvidiactl", O_RDWR | O_CLOEXEC); return owner == getpid() ? 0 : 3; }'
}

large_message() { # ./exchange sends enough for Open MPI to try process_vm_readv; with an argument it then aborts
  build_mpi_program
  mpicc -x c - -o exchange <<'C'
#include <mpi.h>
static char buffer[1 << 20];
int main(int argc, char **argv) {
  int rank; MPI_Init(0, 0); MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank) MPI_Recv(buffer, sizeof buffer, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  else MPI_Send(buffer, sizeof buffer, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  return argc > 1 ? MPI_Abort(MPI_COMM_WORLD, 3) : MPI_Finalize();
}
C
}
