# shellcheck shell=bash
# A sysfs tree for the real libibverbs, programs on real UCX and Open MPI, and stand-ins for NCCL and MPICH.

adapter() { # adapter N STATE [LINK-LAYER]: mlx5_N, with one port
  if [ -z "${SYSFS_PATH-}" ]; then
    export SYSFS_PATH=$PWD/sys; mkdir -p sys/class/infiniband_verbs; echo 6 > sys/class/infiniband_verbs/abi_version
    tmpfs .dev; mkdir .dev/{shm,infiniband}; ln -s /proc/self/fd .dev/fd
    local node; for node in null zero urandom; do touch ".dev/$node"; mount -n --bind "/dev/$node" ".dev/$node"; done
    mount -n --bind /dev/shm .dev/shm; mount -n --move .dev /dev
  fi
  local device=sys/class/infiniband/mlx5_$1 verbs=sys/class/infiniband_verbs/uverbs$1
  mkdir -p "$device"/{device,ports/1/{gids,gid_attrs/types}} "$verbs"; touch "/dev/infiniband/uverbs$1"
  echo "mlx5_$1" > "$verbs/ibdev"; echo 1 > "$verbs/abi_version"; echo "231:$((192 + $1))" > "$verbs/dev"
  echo '1: CA' > "$device/node_type"; echo 0c42:a103:0000:0001 > "$device/node_guid"
  echo pci:v000015B3d0000101Bsv000015B3sd00000007bc02sc07i00 > "$device/device/modalias"
  echo "$2" > "$device/ports/1/state"; echo '5: LinkUp' > "$device/ports/1/phys_state"
  echo "${3:-InfiniBand}" > "$device/ports/1/link_layer"
}

roce_adapter() { # the usual table: link-local and IPv4, each as RoCE v1 and v2
  adapter 0 '4: ACTIVE' Ethernet
  local port=sys/class/infiniband/mlx5_0/ports/1 index=0 gid types=('IB/RoCE v1' 'RoCE v2')
  for gid in fe80:0000:0000:0000:0e42:a1ff:fe00:000{1,1} 0000:0000:0000:0000:0000:ffff:0a00:000{2,2} 0000:0000:0000:0000:0000:0000:0000:0000; do
    echo "$gid" > "$port/gids/$index"; echo "${types[index % 2]}" > "$port/gid_attrs/types/$index"; index=$((index + 1))
  done
}

build_devices() { # ./devices needs a verbs device; with an argument it goes on without, and fails over its result
  app devices -libverbs <<'C'
#include <infiniband/verbs.h>
int main(int argc, char **argv) {
  int count = 0; ibv_get_device_list(&count);
  if (argc > 1) return fputs("residual 0.3 is above the tolerance\n", stderr), 1;
  if (!count) return fputs("no usable adapter\n", stderr), 1;
}
C
}

nccl_app() { # nccl_app CONDITION MESSAGE: ./reduce fails with MESSAGE if the shell's CONDITION does not hold
  lib "$PWD/nccl/libnccl.so.2" "#include <stdio.h>
int start(void) { return system(getenv(\"WORKS\")) && fputs(\"n1:7:7 [0] NCCL WARN $2\n\", stderr); }" -include stdlib.h
  app reduce nccl/libnccl.so.2 -Wl,-rpath,"$PWD/nccl" <<< 'int main(void) { return start(); }'
  export WORKS=$1
}

losing_link() { # a port with errors in $counter, and ./reduce, which loses its peer once the file `fail` exists
  adapter 0 '4: ACTIVE'; counter=sys/class/infiniband/mlx5_0/ports/1/counters/symbol_error
  mkdir "${counter%/*}"; echo 900 > "$counter"
  nccl_app 'test ! -e fail' 'NET/IB: Got completion from peer 10.0.0.2<4711> with status=12 opcode=0 len=0 vendor err 129 hca mlx5_0'
}

build_ucx_program() {
  ip link set lo up
  app context -lucp <<'C'
#include <ucp/api/ucp.h>
int main(int argc, char **argv) {
  ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG}; ucp_context_h context;
  if (ucp_init(&params, 0, &context)) return puts("giving up"), 1;
  if (argc > 1) return puts("residual 0.3 is above the tolerance"), 1;
}
C
}

other_mpi() { # a stand-in MPICH below ./mpich, and ./pair on it, which needs two ranks
  lib "$PWD/mpich/lib/libmpich.so.12" '#include <stdlib.h>
int size(void) { return atoi(getenv("PMI_SIZE") ?: "1"); }'
  mkdir mpich/bin; ln -s mpiexec.hydra mpich/bin/mpirun
  # shellcheck disable=SC2016
  printf '%s\n' '#!/bin/sh' 'export PMI_SIZE=$2 PMI_RANK=0; shift 2; "$@"' > mpich/bin/mpiexec.hydra; chmod +x mpich/bin/mpiexec.hydra
  app pair mpich/lib/libmpich.so.12 -Wl,-rpath,"$PWD/mpich/lib" <<< 'int main(int argc, char **argv) {
  if (argc > 1) return fopen(argv[1], "r") ? 0 : (perror(argv[1]), 1);
  return size() < 2 && puts("this needs an even number of ranks"); }'
}
