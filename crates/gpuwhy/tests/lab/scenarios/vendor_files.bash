# shellcheck shell=bash
VENDORS=/etc/OpenCL/vendors

pocl_works() { only_pocl; build_scale; healthy ./scale queue; }
fails_until_cured() { broken ./scale queue; cured ./scale queue; }

# scenario icd_names_an_old_version; expect: icd-broken; names: only.icd; needs: /etc/OpenCL/vendors/pocl.icd /usr/include/CL/cl.h python3; also at: plain events; also: check prove fix
icd_names_an_old_version() { pocl_works; echo libpocl.so.2.0.0 > $VENDORS/only.icd; fails_until_cured; }

# scenario icd_with_a_dos_line_ending; expect: icd-broken; names: carriage return; needs: /etc/OpenCL/vendors/pocl.icd /usr/include/CL/cl.h python3; also: check prove fix
icd_with_a_dos_line_ending() { pocl_works; printf 'libpocl.so.2\r\n' > $VENDORS/only.icd; fails_until_cured; }

# scenario icd_link_dangles; expect: icd-broken; names: pocl.icd is a link to; needs: /etc/OpenCL/vendors/pocl.icd /usr/include/CL/cl.h python3; also: check prove
icd_link_dangles() { pocl_works; rm $VENDORS/only.icd; ln -s /gone/pocl.icd $VENDORS; fails_until_cured; }

# scenario icd_unreadable; expect: icd-broken; names: may not be read; needs: root setpriv /etc/OpenCL/vendors/pocl.icd /usr/include/CL/cl.h python3
icd_unreadable() {
  only_pocl; build_scale; chmod -R a+rwX .
  local job=(setpriv --reuid=61234 --regid=61234 --clear-groups ./scale queue)
  healthy "${job[@]}"; chmod 600 $VENDORS/only.icd; broken "${job[@]}"
}

# scenario icd_names_no_driver; expect: icd-broken; names: is no OpenCL driver; needs: /etc/OpenCL/vendors/pocl.icd /usr/include/CL/cl.h python3; also: check
icd_names_no_driver() { pocl_works; echo libm.so.6 > $VENDORS/only.icd; broken ./scale queue; }

# scenario icd_moved_with_its_sdk; expect: icd-broken; names: sdk2/libdriver.so; needs: /usr/lib/*/libGL.so /etc/OpenCL/vendors/pocl.icd /usr/include/CL/cl.h python3; also: prove fix
icd_moved_with_its_sdk() {
  opencl_driver X glFlush; build_scale; healthy ./scale queue; mv sdk sdk2; fails_until_cured
}

# scenario icd_is_a_fifo; expect: icd-broken; names: is a FIFO; needs: /etc/OpenCL/vendors/pocl.icd /usr/include/CL/cl.h python3; also: check; at plain: may be missed
icd_is_a_fifo() { pocl_works; mkfifo $VENDORS/a.icd; broken timeout 0.5 ./scale queue; cured ./scale queue; }

# scenario icd_variable_points_nowhere; expect: icd-broken; names: OCL_ICD_VENDORS points at; needs: /etc/OpenCL/vendors/pocl.icd /usr/include/CL/cl.h python3; also: check prove fix
icd_variable_points_nowhere() { pocl_works; export OCL_ICD_VENDORS=$PWD/gone; fails_until_cured; }

# scenario icd_egl_manifest_cut_short; expect: icd-broken; names: 50_mesa.json is malformed
icd_egl_manifest_cut_short() {
  mkdir egl; export __EGL_VENDOR_LIBRARY_DIRS=$PWD/egl; sound
  echo '{"file_format_version": "1.0.0", "ICD": {' > egl/50_mesa.json; unsound
}

# scenario icd_vulkan_driver_of_the_other_class; expect: no hazard; needs: 32-bit
icd_vulkan_driver_of_the_other_class() {
  manifest() { echo '{"file_format_version": "1.0.0", "ICD": {"library_path": "./'"$1"'/libvk.so"}}' > "vk/$1.json"; }
  lib vk/x86_64/libvk.so 'vk_icdGetInstanceProcAddr() {}'; manifest x86_64; export VK_DRIVER_FILES=$PWD/vk; sound
  lib vk/i686/libvk.so 'vk_icdGetInstanceProcAddr() {}' -m32; manifest i686; unsound
}

# scenario icd_none_is_registered; expect: icd-missing; names: libpocl.so.2; needs: /etc/OpenCL/vendors/pocl.icd /usr/include/CL/cl.h python3; also at: plain; also: check prove fix
icd_none_is_registered() { pocl_works; rm $VENDORS/only.icd; fails_until_cured; }

# scenario icd_renamed_and_a_vague_message; expect: icd-missing; names: only.icd.bak; needs: /etc/OpenCL/vendors/pocl.icd /usr/include/CL/cl.h python3; also: check prove
icd_renamed_and_a_vague_message() {
  only_pocl; app probe -lOpenCL <<< 'int main(void) { int n; return clGetPlatformIDs(0, 0, &n) && puts("no usable accelerator"); }'
  healthy ./probe; mv $VENDORS/only.icd{,.bak}; broken ./probe; cured ./probe
}

# scenario icd_none_and_a_usage_error; expect: nothing confident; needs: /etc/OpenCL/vendors/pocl.icd /usr/include/CL/cl.h python3
icd_none_and_a_usage_error() {
  only_pocl; rm $VENDORS/only.icd
  app tool -lOpenCL <<< 'int main(int argc, char **argv) { int n; clGetPlatformIDs(0, 0, &n); return argc > 1 && puts("bad mesh"); }'
  healthy ./tool; broken ./tool mesh
}

# scenario icd_none_for_egl; expect: icd-missing; names: libEGL_mesa.so.0; needs: /usr/lib/*/libEGL.so /usr/share/glvnd/egl_vendor.d/50_mesa.json python3; also: check prove
icd_none_for_egl() {
  app render -lEGL <<< 'void *eglGetPlatformDisplay(int, void *, void *); enum { SURFACELESS = 0x31dd };
    int main(void) { return !eglGetPlatformDisplay(SURFACELESS, 0, 0) && puts("no EGL display"); }'
  healthy ./render; tmpfs /usr/share/glvnd/egl_vendor.d; broken ./render; cured ./render
}
