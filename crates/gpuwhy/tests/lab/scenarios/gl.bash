# shellcheck shell=bash
AMD='AMD Accelerated Parallel Processing'

# scenario gl_aborts_the_driver; expect: gl-vendor-conflict; names: vendor/libGL.so.1; needs: /usr/include/CL/cl.h /usr/lib/*/libGL.so python3; also at: plain events; also: check prove fix
gl_aborts_the_driver() {
  opencl_driver "$AMD" glFlush; build_scale; healthy ./scale queue
  nvidia_gl "$PWD/vendor" 1; export LD_LIBRARY_PATH=$PWD/vendor; broken ./scale queue; cured ./scale queue
}

# Founding case 2: the abort vanishes under ptrace.
# scenario gl_failure_hidden_by_the_observer; expect: hazard gl-vendor-conflict; names: vendor/libGL.so.1; needs: /usr/include/CL/cl.h /usr/lib/*/libGL.so; also at: events; at plain: not played, since nothing hides it
gl_failure_hidden_by_the_observer() {
  opencl_driver "$AMD" glFlush; build_scale; healthy sh -c './scale queue; exit'
  nvidia_gl "$PWD/vendor" '!traced()'; export LD_LIBRARY_PATH=$PWD/vendor; hidden sh -c './scale queue; exit'
}

# scenario gl_lacks_an_entry_point; expect: gl-vendor-conflict; names: glWindowPos2iMESA; needs: /usr/include/CL/cl.h /usr/lib/*/libGL.so python3; also at: plain events; also: check prove fix
gl_lacks_an_entry_point() {
  opencl_driver 'Intel(R) OpenCL' glWindowPos2iMESA; build_scale; healthy ./scale queue
  nvidia_gl "$PWD/vendor" 0; export LD_LIBRARY_PATH=$PWD/vendor; broken ./scale queue; cured ./scale queue
}

# scenario gl_installer_replaced_the_only_copy; expect: gl-vendor-conflict; names: installer; needs: /usr/include/CL/cl.h /usr/lib/*/libGL.so patchelf; also: check
gl_installer_replaced_the_only_copy() {
  opencl_driver "$AMD" glFlush; build_scale; healthy ./scale queue
  local vendor; vendor=$(mktemp -d); nvidia_gl "$vendor" 1; patchelf --set-rpath "$vendor" "$vendor/libGL.so.1"
  mount -n --bind "$vendor/libGL.so.1" "$(realpath "$(gcc -print-file-name=libGL.so)")"; broken ./scale queue
}

# scenario gl_of_the_drivers_own_vendor; expect: no-environment-cause; needs: /usr/include/CL/cl.h /usr/lib/*/libGL.so
gl_of_the_drivers_own_vendor() {
  opencl_driver 'NVIDIA CUDA' glFlush; build_scale; nvidia_gl "$PWD/vendor" 0; export LD_LIBRARY_PATH=$PWD/vendor
  healthy ./scale queue; broken sh -c './scale queue; cat input.txt'
}

# scenario gl_exits_in_its_initialiser; expect: gl-vendor-conflict; names: from within libGL.so.1; needs: /usr/include/CL/cl.h /usr/lib/*/libGL.so
gl_exits_in_its_initialiser() {
  opencl_driver "$AMD" glFlush; build_scale; healthy ./scale queue
  nvidia_gl "$PWD/vendor" '(exit(1), 0)'; export LD_LIBRARY_PATH=$PWD/vendor; broken ./scale queue
}
