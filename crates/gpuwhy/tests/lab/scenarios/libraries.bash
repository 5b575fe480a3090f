# shellcheck shell=bash

# The real ICD loader drops real PoCL without a word.
# scenario lib_old_libstdcxx_hides_pocl; expect: library-shadowed; names: conda environment; needs: /etc/OpenCL/vendors/pocl.icd /usr/include/CL/cl.h python3; also at: plain events; also: check prove fix
lib_old_libstdcxx_hides_pocl() {
  only_pocl; build_scale; export CONDA_PREFIX=$HOME/env LD_LIBRARY_PATH=$HOME/env/lib; healthy ./scale queue
  echo 'GLIBCXX_3.4 {};' > old.map; lib "$HOME/env/lib/libstdc++.so.6" '' -Wl,--version-script=old.map
  broken ./scale queue; cured ./scale queue
}

# scenario lib_module_hides_ucx; expect: library-shadowed; names: module unload ucx/1.9; needs: ucx_info; also at: plain; also: prove fix
lib_module_hides_ucx() {
  export LOADEDMODULES=ucx/1.9 LD_LIBRARY_PATH=$PWD/ucx/1.9/lib; healthy ucx_info -v
  lib "$PWD/ucx/1.9/lib/libucs.so.0" ''; broken ucx_info -v
}

# scenario lib_dlsym_in_an_old_copy; expect: library-shadowed; names: old/libdnn.so.8; needs: python3; also at: plain; also: prove fix
lib_dlsym_in_an_old_copy() {
  lib new/libdnn.so.8 'int dnnGraph(void) { return 0; }'; lib old/libdnn.so.8 ''
  local job=(python3 -c 'import ctypes; ctypes.CDLL("libdnn.so.8").dnnGraph()')
  export LD_LIBRARY_PATH=$PWD/new; healthy "${job[@]}"
  LD_LIBRARY_PATH=$PWD/old:$PWD/new; broken "${job[@]}"; cured "${job[@]}"
}

# scenario lib_loaded_earlier_under_the_same_name; expect: library-shadowed; names: was loaded earlier; needs: python3; also: prove fix; at plain: may be missed
lib_loaded_earlier_under_the_same_name() {
  lib a/libblas.so.9 ''; lib b/libblas.so.9 'int gemm(void) { return 0; }'
  lib a/first.so '' a/libblas.so.9 -Wl,-rpath,"$PWD/a"; lib b/second.so 'int f(void) { return gemm(); }' b/libblas.so.9 -Wl,-rpath,"$PWD/b"
  local job=(python3 -c 'import ctypes, sys; [ctypes.CDLL(name) for name in sys.argv[1:]]')
  healthy "${job[@]}" b/second.so a/first.so; broken "${job[@]}" a/first.so b/second.so
}

# The extension needs symbols of the interpreter, which the script's own program does not have.
# scenario lib_old_copy_under_a_python_extension; expect: library-shadowed; names: suite/libsqlite3.so.0; needs: /usr/bin/python3
lib_old_copy_under_a_python_extension() {
  export LD_LIBRARY_PATH=$PWD/suite; healthy /usr/bin/python3 -c 'import sqlite3'
  lib suite/libsqlite3.so.0 ''; broken /usr/bin/python3 -c 'import sqlite3'
}

# scenario lib_runpath_is_not_inherited; expect: library-missing; names: RUNPATH of solve; needs: patchelf python3; also at: plain events; also: prove fix
lib_runpath_is_not_inherited() {
  lib lib/libinner.so.1 ''; lib lib/libouter.so '' lib/libinner.so.1
  app solve -Wl,--no-as-needed,--disable-new-dtags,-rpath,"$PWD/lib" lib/libouter.so <<< 'int main(void) { return 0; }'
  healthy ./solve; patchelf --set-rpath "$PWD/lib" solve; broken ./solve; cured ./solve
}

# scenario lib_jni_dependency_off_the_path; expect: library-missing; names: toolkit/lib64; needs: javac python3; also: prove
lib_jni_dependency_off_the_path() {
  lib toolkit/lib64/librt9.so.12 ''; lib jni/libbind.so '' toolkit/lib64/librt9.so.12
  echo 'public class App { public static void main(String[] a) { System.loadLibrary("bind"); } }' > App.java; javac App.java
  LD_LIBRARY_PATH=$PWD/toolkit/lib64 healthy java -Djava.library.path=jni App
  broken java -Djava.library.path=jni App; cured java -Djava.library.path=jni App
}

# scenario lib_no_copy_is_new_enough; expect: library-too-old; names: V2
lib_no_copy_is_new_enough() {
  echo 'V2 { f; };' > 2.map; echo 'V1 { f; };' > 1.map; export LD_LIBRARY_PATH=$PWD/lib
  lib lib/libx.so 'f() {}' -Wl,--version-script=2.map; app use lib/libx.so <<< 'int main(void) { f(); return 0; }'
  healthy ./use; lib lib/libx.so 'f() {}' -Wl,--version-script=1.map; broken ./use
}

# scenario lib_of_the_other_elf_class; expect: wrong-architecture; names: 32-bit x86; needs: 32-bit python3; also: prove fix
lib_of_the_other_elf_class() {
  lib sdk/lib/libx.so 'f() {}' -m32; lib sdk/lib64/libx.so 'f() {}'; app use sdk/lib64/libx.so <<< 'int main(void) { f(); return 0; }'
  export LD_LIBRARY_PATH=$PWD/sdk/lib64; healthy ./use; LD_LIBRARY_PATH=$PWD/sdk/lib; broken ./use; cured ./use
}

# scenario lib_optional_and_absent; expect: nothing confident
lib_optional_and_absent() {
  lib elsewhere/libprofiler.so.1 ''
  app solve <<< 'int main(int argc, char **argv) { dlopen("libprofiler.so.1", RTLD_NOW); return argc > 1 && puts("bad mesh"); }'
  healthy ./solve; broken ./solve mesh
}

# scenario lib_stale_driver_beside_a_kernel_bug; expect: no-environment-cause; needs: /etc/OpenCL/vendors/pocl.icd /usr/include/CL/cl.h; at plain: may be missed
lib_stale_driver_beside_a_kernel_bug() {
  only_pocl; build_scale; echo libgone.so.1 > /etc/OpenCL/vendors/stale.icd; healthy ./scale
  sed -i 's/get_global_id(0)/get_global_id(0) << 40/' scale.cl; broken ./scale
}

# scenario lib_lazy_symbol_in_a_silenced_child; expect: library-shadowed; names: old/libcomm.so.2; at plain: may be missed
lib_lazy_symbol_in_a_silenced_child() {
  lib new/libcomm.so.2 'split() {}'; lib old/libcomm.so.2 ''
  app worker new/libcomm.so.2 -Wl,--enable-new-dtags,-z,lazy,-rpath,"$PWD/new" <<< 'int main(void) { split(); return 0; }'
  healthy sh -c './worker 2> /dev/null; exit'; LD_LIBRARY_PATH=$PWD/old broken sh -c './worker 2> /dev/null; exit'
}

# scenario lib_missing_on_every_rank; expect: library-missing; names: libfft.so.3; needs: mpicc mpirun ip patchelf
lib_missing_on_every_rank() {
  build_mpi_program; lib fft/libfft.so.3 ''; patchelf --add-needed libfft.so.3 barrier; export LD_LIBRARY_PATH=$PWD/fft
  healthy mpirun -n 2 ./barrier; ln -sf gone fft/libfft.so.3; broken mpirun -n 2 ./barrier
}

# scenario lib_job_script_puts_an_old_copy_first; expect: library-shadowed; names: LD_PRELOAD=; also: prove fix; at plain: may be missed
lib_job_script_puts_an_old_copy_first() {
  lib new/libcomm.so.2 'split() {}'; lib old/libcomm.so.2 ''
  app worker new/libcomm.so.2 -Wl,--enable-new-dtags,-rpath,"$PWD/new" <<< 'int main(void) { split(); return 0; }'
  echo ./worker > job; healthy sh job
  echo "LD_LIBRARY_PATH=$PWD/old ./worker" > job; broken sh job
}

# scenario lib_without_its_soname_link; expect: library-missing; names: has no link of that name; needs: python3; also: prove fix
lib_without_its_soname_link() {
  lib lib/libx.so.1 'f() {}'; app use lib/libx.so.1 -Wl,-rpath,"$PWD/lib" <<< 'int main(void) { f(); return 0; }'
  healthy ./use; mv lib/libx.so.1 lib/libx.so.1.4; broken ./use; cured ./use
}

# scenario lib_new_enough_only_off_the_path; expect: library-too-old; names: new/libx.so has it; needs: python3; also: prove fix
lib_new_enough_only_off_the_path() {
  echo 'V2 { f; };' > 2.map; echo 'V1 { f; };' > 1.map
  lib new/libx.so 'f() {}' -Wl,--version-script=2.map; lib old/libx.so 'f() {}' -Wl,--version-script=1.map
  app use new/libx.so <<< 'int main(void) { f(); return 0; }'
  export LD_LIBRARY_PATH=$PWD/new; healthy ./use; LD_LIBRARY_PATH=$PWD/old; broken ./use; cured ./use
}
