# shellcheck shell=bash

# scenario noexec_pocl_cache; expect: noexec-mount; names: POCL_CACHE_DIR; needs: /etc/OpenCL/vendors/pocl.icd /usr/include/CL/cl.h python3; also at: plain events deep; also: check prove fix
noexec_pocl_cache() {
  only_pocl; tmpfs "$HOME"; build_scale; healthy ./scale
  rm -r "$HOME/.cache"; remount "$HOME" noexec; broken ./scale; cured ./scale
}

# Founding case 1: a 32-bit program, whose last failed call is a harmless second guess.
# scenario noexec_32_bit_driver; expect: noexec-mount; names: mmap2: EPERM; needs: 32-bit python3; also: prove fix; at plain: may be missed
noexec_32_bit_driver() {
  lib ./kernel.so '' -m32; tmpfs "$TMPDIR"
  app bandwidth -m32 <<'C'
int main(void) {
  char path[999]; system("cp kernel.so $TMPDIR/OCLxmk7.so");
  for (int i = 0; i < 2; i++) if (sprintf(path, "%s/%sOCLxmk7.so", getenv("TMPDIR"), i ? "lib" : ""), dlopen(path, RTLD_NOW)) return 0;
  puts("Internal Error: loading shared library failed!"); return 1;
}
C
  healthy ./bandwidth; remount "$TMPDIR" noexec; broken ./bandwidth; cured ./bandwidth
}

# scenario noexec_jvm_tmp; expect: noexec-mount; names: java.io.tmpdir; needs: javac python3; also at: plain; also: check prove fix
noexec_jvm_tmp() {
  lib ./native.so ''; tmpfs /tmp
  echo 'import java.nio.file.*; public class App { public static void main(String[] a) throws Exception {
    System.load(Files.copy(Path.of("native.so"), Files.createTempDirectory("jni").resolve("libnative.so")).toString()); } }' > App.java
  javac App.java; healthy java App; remount /tmp noexec; broken java App; cured java App
}

# scenario noexec_build_directory; expect: noexec-mount; names: build/probe; needs: make
noexec_build_directory() {
  tmpfs build; echo 'int main(void) { return 0; }' > probe.c
  printf 'all:\n\tcc probe.c -o build/probe\n\tbuild/probe\n' > Makefile
  healthy make; remount build noexec; broken make
}

# scenario noexec_under_configure; expect: noexec-mount; names: conftest; needs: autoconf; also at: plain
noexec_under_configure() {
  tmpfs build; printf 'AC_INIT(mesh, 1)\nAC_PROG_CC\nAC_OUTPUT\n' > configure.ac; autoconf
  healthy sh -c 'cd build; ../configure'; remount build noexec; broken sh -c 'cd build; ../configure'
}

# scenario noexec_command_itself; expect: noexec-mount; names: /data; also at: plain
noexec_command_itself() {
  tmpfs data; cp /bin/true data/; healthy data/true; remount data noexec; broken data/true
}

# The mount exists only in the failing process's namespace, which is gone when the report is made.
# scenario noexec_in_a_container; expect: noexec-mount; names: /private; needs: python3; at plain: may be missed
noexec_in_a_container() {
  lib ./op.so ''; mkdir private
  cat > job <<'SH'
mount -n -t tmpfs -o "$1" tmpfs private; cp op.so private; python3 -c 'import ctypes; ctypes.CDLL("private/op.so")'
SH
  healthy unshare -m sh job exec; broken unshare -m sh job noexec
}

# scenario noexec_survived_then_own_bug; expect: no-environment-cause; needs: python3
noexec_survived_then_own_bug() {
  lib ./op.so ''; tmpfs fast; cp op.so fast
  cat > job.py <<'PY'
import ctypes, sys
try:
    ctypes.CDLL("fast/op.so")
except OSError:
    pass
print({"lr": 1}[sys.argv[1]])
PY
  healthy python3 job.py lr; remount fast noexec; broken python3 job.py learning_rate
}

# scenario noexec_survived_with_a_notice; expect: nothing confident
noexec_survived_with_a_notice() {
  lib ./op.so ''; tmpfs fast; cp op.so fast
  app solve <<< 'int main(int argc, char **argv) {
    if (!dlopen("fast/op.so", RTLD_NOW)) printf("%s; using the interpreter\n", dlerror());
    return argc > 1 && puts("did not converge"); }'
  healthy ./solve; remount fast noexec; broken ./solve hard
}

# scenario noexec_cache_of_an_unknown_runtime; expect: noexec-mount; names: ZOO_CACHE_DIR; needs: python3; also: prove fix; at plain: may be missed
noexec_cache_of_an_unknown_runtime() {
  lib ./op.so ''; tmpfs fast; export ZOO_CACHE_DIR=$PWD/fast
  app solve <<'C'
int main(void) {
  char path[999]; system("cp op.so $ZOO_CACHE_DIR");
  sprintf(path, "%s/op.so", getenv("ZOO_CACHE_DIR")); return !dlopen(path, RTLD_NOW);
}
C
  healthy ./solve; remount fast noexec; broken ./solve; cured ./solve
}

# scenario noexec_data_mount_is_no_hazard; expect: no hazard
noexec_data_mount_is_no_hazard() { tmpfs data; sound; remount data noexec; unsound; }
