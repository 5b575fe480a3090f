# shellcheck shell=bash
# What the scenarios are built from. The stand-in drivers print real messages, by mechanisms that are guesses.

lib() { # lib DIR/SONAME SOURCE [FLAGS…]
  local file=$1 source=$2; shift 2; mkdir -p "${file%/*}"
  gcc -w -shared -fPIC -x c - -x none -o "$file" -Wl,-soname,"${file##*/}",--no-as-needed "$@" <<< "$source"
}

app() { # app NAME [FLAGS…], with the source on stdin, after the usual headers
  local name=$1; shift
  { printf '#include <%s.h>\n' dlfcn fcntl signal stdio stdlib string unistd sys/{mman,sem,shm}; cat; } |
    gcc -w -D_GNU_SOURCE -x c - -x none -o "$name" "$@"
}

tmpfs() { mkdir -p "$1"; mount -n -t tmpfs -o "mode=755${2:+,$2}" tmpfs "$1"; }
remount() { mount -n -o "remount,$2" tmpfs "$1"; }

only_driver() { tmpfs /etc/OpenCL/vendors; echo "$1" > /etc/OpenCL/vendors/only.icd; }
only_pocl() { only_driver "$(cat /etc/OpenCL/vendors/pocl.icd)"; }

build_scale() { # builds and runs an OpenCL kernel; with an argument, it stops at the command queue
  echo 'kernel void scale(global float *x) { x[get_global_id(0)] *= 2; }' > scale.cl
  app scale -lOpenCL <<'C'
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#define OK(call) call; if (e) { fprintf(stderr, "%.20s: error %d\n", #call, e); return 1; }
int main(int argc, char **argv) {
  static char text[4096]; const char *source = text; float x[64] = {3}; size_t n = 64; cl_int e;
  cl_platform_id platform; cl_device_id device; cl_context c; cl_command_queue q; cl_program p; cl_kernel k; cl_mem m;
  fread(text, 1, sizeof text - 1, fopen("scale.cl", "r"));
  OK(e = clGetPlatformIDs(1, &platform, 0)) OK(e = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, 0))
  OK(c = clCreateContext(0, 1, &device, 0, 0, &e)) OK(q = clCreateCommandQueue(c, device, 0, &e))
  if (argc > 1) return 0;
  OK(p = clCreateProgramWithSource(c, 1, &source, 0, &e)) OK(e = clBuildProgram(p, 1, &device, "", 0, 0))
  OK(k = clCreateKernel(p, "scale", &e)) OK(m = clCreateBuffer(c, CL_MEM_COPY_HOST_PTR, sizeof x, x, &e))
  clSetKernelArg(k, 0, sizeof m, &m);
  OK(e = clEnqueueNDRangeKernel(q, k, 1, 0, &n, 0, 0, 0, 0)) OK(e = clEnqueueReadBuffer(q, m, 1, 0, sizeof x, x, 0, 0, 0))
  return x[0] != 6;
}
C
}

opencl_driver() { # opencl_driver PLATFORM-NAME GL-FUNCTION: a stand-in under the real ICD loader, as the only driver
  lib "$PWD/sdk/libdriver.so" "
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
void $2(void); void *interop = $2; static void *table[200]; static struct { void **table; } object = { table };
int clGetPlatformInfo(void *p, unsigned what, size_t n, void *value, size_t *size) {
  const char *text = what == 0x904 ? \"cl_khr_icd\" : what == 0x901 ? \"OpenCL 1.1\" : what == 0x920 ? \"X\" : \"$1\";
  if (value) snprintf(value, n, \"%s\", text); if (size) *size = strlen(text) + 1; return 0;
}
static int devices(void *p, long long type, unsigned n, void **d, unsigned *count) { if (d) *d = &object; if (count) *count = 1; return 0; }
static void *context(void *a, unsigned n, void *d, void *f, void *u, int *e) { *e = 0; return &object; }
static void *queue(void *c, void *d, long long p, int *e) {
  if (getenv(\"DISTURBED\")) { fputs(\"../thread/semaphore.cpp:87: sem_wait() failed\n\", stderr); abort(); }
  *e = 0; return &object;
}
int clIcdGetPlatformIDsKHR(unsigned n, void **p, unsigned *count) {
  table[1] = clGetPlatformInfo; table[2] = devices; table[4] = context; table[9] = queue;
  if (p) *p = &object; if (count) *count = 1; return 0;
}
void *clGetExtensionFunctionAddress(const char *name) {
  return !strcmp(name, \"clIcdGetPlatformIDsKHR\") ? (void *)clIcdGetPlatformIDsKHR : !strcmp(name, \"clGetPlatformInfo\") ? clGetPlatformInfo : 0;
}" -Wl,-Bsymbolic -lGL
  only_driver "$PWD/sdk/libdriver.so"
}

nvidia_gl() { # nvidia_gl DIR CONDITION: a stand-in for the libGL from before glvnd; it disturbs the driver if CONDITION holds
  lib "$1/libnvidia-tls.so.295.20" ''
  lib "$1/libGL.so.1" "
#include <stdio.h>
#include <stdlib.h>
static int traced(void) {
  char line[256]; int pid = 0; FILE *status = fopen(\"/proc/self/status\", \"r\");
  while (fgets(line, sizeof line, status)) sscanf(line, \"TracerPid: %d\", &pid);
  return pid;
}
__attribute__((constructor)) static void start(void) { if ($2) setenv(\"DISTURBED\", \"1\", 1); }
void glFlush(void) {}" "$1/libnvidia-tls.so.295.20"
}

cuda_app() { # cuda_app NAME [FLAGS…], with the body of main on stdin, on a stand-in driver whose device is /dev/zero
  local name=$1 node; shift
  tmpfs .dev; mkdir .dev/shm; ln -s /proc/self/fd .dev/fd
  for node in null zero urandom nvidiactl; do touch ".dev/$node"; mount -n --bind "/dev/${node/nvidiactl/zero}" ".dev/$node"; done
  mount -n --bind /dev/shm .dev/shm; mount -n --move .dev /dev
  lib "$PWD/driver/libcuda.so.1" '
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
static int device, cache;
const char *cuInit(void) { device = open("/dev/nvidiactl", O_RDWR | O_CLOEXEC); return 0; }
const char *cuMemAllocHost(void) {
  return device > 0 && mmap(0, 4096, PROT_READ, MAP_SHARED, device, 0) != MAP_FAILED ? 0 : "all CUDA-capable devices are busy or unavailable";
}
const char *cuEventCreate(void) {
  char name[64]; sprintf(name, "/cuda.shm.%x.%x.1", getuid(), getpid());
  return shm_open(name, O_RDWR | O_CREAT, 0600) < 0 || shm_unlink(name) ? "mapping of buffer object failed" : 0;
}
const char *cuLinkCreate(void) { cache = open("compute.cache", O_RDWR | O_CREAT | O_TRUNC, 0600); return 0; }
const char *cuModuleLoad(void) {
  char magic[4]; write(cache, "CUBN", 4); pread(cache, magic, 4, 0); return memcmp(magic, "CUBN", 4) ? "device kernel image is invalid" : 0;
}' "$@"
  { printf '%s\n' '#define CK(f) { extern const char *f(void); const char *e = f(); if (e) return fprintf(stderr, #f ": %s\n", e), 1; }'
    echo "int main(int argc, char **argv) { $(cat) return 0; }"; } | app "$name" driver/libcuda.so.1 -Wl,-rpath,"$PWD/driver" "$@"
}

write_verbs_program() {
  cat > md.c <<'C'
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
int flags(int lazy) { return IBV_ACCESS_LOCAL_WRITE | (lazy ? IBV_ACCESS_ON_DEMAND : 0); }
int main(void) { return !ibv_get_device_list(0) && !flags(1); }
C
}

edited_verbs_header() { # edited_verbs_header DIR SED-SCRIPT
  local text; text=$(sed "$2" /usr/include/infiniband/verbs.h)
  mkdir -p "$1/infiniband"; printf '%s\n' "$text" > "$1/infiniband/verbs.h"
}
mofed_header() { edited_verbs_header "$1" 's/\bIBV_ACCESS_ON_DEMAND\b/IBV_EXP_ACCESS_ON_DEMAND/g'; }

use_open_mpi() {
  ip link set lo up
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_pml=ob1 \
    OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_plm=isolated OMPI_MCA_odls_base_sigkill_timeout=0 \
    TMPDIR=${TMPDIR:-$PWD} OMPI_MCA_hwloc_base_binding_policy=none HWLOC_COMPONENTS=-gl,-opencl
}
build_mpi_program() {
  use_open_mpi
  mpicc -x c - -o barrier <<< '#include <mpi.h>
int main(int argc, char **argv) { MPI_Init(0, 0); MPI_Barrier(MPI_COMM_WORLD); if (argc > 1) MPI_Abort(MPI_COMM_WORLD, 3); return MPI_Finalize(); }'
}
