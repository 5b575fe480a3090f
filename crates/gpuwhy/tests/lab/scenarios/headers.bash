# shellcheck shell=bash

# Founding case 5.
# scenario verbs_old_header_on_cpath; expect: header-shadowed; names: ofed/include/infiniband/verbs.h; needs: /usr/include/infiniband/verbs.h python3; also at: plain events; also: check prove fix
verbs_old_header_on_cpath() {
  write_verbs_program; mkdir other; export CPATH=$PWD/other:$PWD/ofed/include; healthy cc -c md.c
  mofed_header ofed/include; broken cc -c md.c; cured cc -c md.c
}

# The right compiler is one of many that fail, behind a wrapper, and only it has the stray option.
# scenario verbs_buried_in_a_parallel_build; expect: header-shadowed; names: -Iofed; needs: /usr/include/infiniband/verbs.h make mpicc python3; also: prove fix
verbs_buried_in_a_parallel_build() {
  write_verbs_program
  printf 'all: 1 md 2 3\nmd:\n\tmpicc -Iofed -c md.c\n1 2 3:\n\t-echo "int x = PROBE;" | cc -xc -c - -o /dev/null 2> /dev/null\n' > Makefile
  healthy make -k -j4; mofed_header ofed; broken make -k -j4; cured make -k -j4
}

# scenario verbs_member_missing_in_usr_local; expect: header-shadowed; names: member pci_atomic_caps; needs: /usr/include/infiniband/verbs.h g++ python3; also: prove fix
verbs_member_missing_in_usr_local() {
  printf '#include <infiniband/verbs.h>\nint f(ibv_device_attr_ex &a) { return a.pci_atomic_caps.swap; }\n' > caps.cc
  tmpfs /usr/local/include; healthy g++ -c caps.cc
  edited_verbs_header /usr/local/include '/ pci_atomic_caps;/d'; broken g++ -c caps.cc; cured g++ -c caps.cc
}

# scenario verbs_only_copy_is_old; expect: header-too-old; names: libibverbs-dev; needs: /usr/include/infiniband/verbs.h dpkg; also at: plain
verbs_only_copy_is_old() {
  write_verbs_program; healthy cc -c md.c
  mofed_header old; mount -n --bind old/infiniband/verbs.h /usr/include/infiniband/verbs.h; broken cc -c md.c
}

# scenario verbs_old_library_in_ldflags; expect: header-library-mismatch; names: env/lib/libibverbs.so; needs: /usr/include/infiniband/verbs.h make python3; also: check prove fix
verbs_old_library_in_ldflags() {
  write_verbs_program; export LDFLAGS=-L$PWD/env/lib LDLIBS=-libverbs; echo 'md: md.o' > Makefile; healthy make -B
  lib env/lib/libibverbs.so 'void ibv_fork_init(void) {}'; broken make -B; cured make -B
}

# scenario header_of_a_prefix_whose_library_is_not_linked; expect: header-library-mismatch; names: is not on the link path; needs: g++ make python3; also: prove fix
header_of_a_prefix_whose_library_is_not_linked() {
  mkdir -p {1,2}/{include,lib}; echo 'namespace zoo { int feed(int); }' > 2/include/zoo.h; touch 1/include/zoo.h
  echo 'namespace zoo { int feed(int) { return 0; } }' | g++ -shared -fPIC -xc++ - -o 2/lib/libzoo.so; lib 1/lib/libzoo.so ''
  printf '#include <zoo.h>\nint main() { return zoo::feed(1); }\n' > use.cc
  export CPATH=$PWD/2/include LIBRARY_PATH=$PWD/2/lib LDLIBS=-lzoo; healthy make -B use
  LIBRARY_PATH=$PWD/1/lib; broken make -B use; cured make -B use
}

# scenario verbs_typo_beside_a_second_good_header; expect: no-environment-cause; needs: /usr/include/infiniband/verbs.h; also: check; at plain: may be missed
verbs_typo_beside_a_second_good_header() {
  write_verbs_program; edited_verbs_header second ''; export CPATH=$PWD/second; healthy cc -c md.c
  sed -i s/ON_DEMAND/ONDEMAND/ md.c; broken cc -c md.c
}

# scenario verbs_include_forgotten; expect: no-environment-cause; needs: /usr/include/infiniband/verbs.h; at plain: may be missed
verbs_include_forgotten() {
  write_verbs_program; healthy cc -c md.c; sed -i /verbs.h/d md.c; broken cc -c md.c
}

# scenario verbs_library_forgotten; expect: link-library-omitted; names: -libverbs; needs: /usr/include/infiniband/verbs.h
verbs_library_forgotten() {
  write_verbs_program; healthy cc md.c -libverbs; broken cc md.c
}

# scenario verbs_errors_sent_to_a_log; expect: header-shadowed; names: build.log; needs: /usr/include/infiniband/verbs.h; at plain: may be missed
verbs_errors_sent_to_a_log() {
  write_verbs_program; echo 'cc -isystem sdk -c md.c > build.log 2>&1 || { echo see the log; exit 1; }' > build
  healthy sh build; mofed_header sdk; broken sh build
}

# scenario header_owned_by_an_rpm; expect: header-shadowed; names: rpm package old-sdk 1.0-1; needs: rpm rpmbuild
header_owned_by_an_rpm() {
  mkdir new; echo '#define SDK_LEVEL 2' > new/sdk.h; printf '#include <sdk.h>\nint level = SDK_LEVEL;\n' > use.c
  healthy cc -Iold -Inew -c use.c
  mkdir old; touch old/sdk.h; tmpfs /var/lib
  printf '%s\n' 'Name: old-sdk' 'Version: 1.0' 'Release: 1' 'Summary: x' 'License: MIT' %description %install \
    "install -D $PWD/old/sdk.h %{buildroot}$PWD/old/sdk.h" %files "$PWD/old/sdk.h" > sdk.spec
  rpmbuild --quiet -bb --define "_tmppath $TMPDIR" sdk.spec; rpm --dbpath /var/lib/rpm --install --justdb --nodeps "$HOME"/rpmbuild/RPMS/*/*.rpm
  broken cc -Iold -Inew -c use.c
}

# scenario verbs_struct_unknown_to_the_only_copy; expect: header-too-old; names: ibv_ece; needs: /usr/include/infiniband/verbs.h
verbs_struct_unknown_to_the_only_copy() {
  printf '#include <infiniband/verbs.h>\nint f(void) { struct ibv_ece e = {0}; return sizeof e; }\n' > ece.c; healthy cc -c ece.c
  edited_verbs_header old 's/\bibv_ece\b/ibv_other/g'; mount -n --bind old/infiniband/verbs.h /usr/include/infiniband/verbs.h; broken cc -c ece.c
}

# scenario verbs_old_header_in_several_variables; expect: header-shadowed; names: CPPFLAGS and C_INCLUDE_PATH; needs: /usr/include/infiniband/verbs.h make python3; also: check prove fix
verbs_old_header_in_several_variables() {
  write_verbs_program; export CPPFLAGS='-DX -isystem ofed/ -DY' C_INCLUDE_PATH=$PWD/ofed; healthy make -B md.o
  mofed_header ofed; broken make -B md.o; cured make -B md.o
}

# scenario verbs_header_of_an_earlier_release; expect: header-shadowed; names: lacks ibv_query_gid_ex; needs: /usr/include/infiniband/verbs.h
verbs_header_of_an_earlier_release() {
  export CPATH=$PWD/old; edited_verbs_header old '1i /* repackaged */'; sound
  edited_verbs_header old 's/ibv_query_gid_ex/ibv_other/'; unsound
}

cuda_prefix() { # cuda_prefix DIR MAJOR
  mkdir -p "$1/include"; echo "#define CUDART_VERSION  ${2}040" > "$1/include/cuda_runtime_api.h"
  lib "$1/lib64/libcudart.so.$2" ''; ln -s "libcudart.so.$2" "$1/lib64/libcudart.so"
}

# scenario cuda_header_and_runtime_of_two_releases; expect: header-library-mismatch; names: of CUDA 11, and the header of CUDA 12
cuda_header_and_runtime_of_two_releases() {
  cuda_prefix old 11; cuda_prefix new 12; export CPATH=$PWD/new/include LDFLAGS=-L$PWD/new/lib64; sound
  LDFLAGS=-L$PWD/old/lib64; unsound
}

# scenario older_cuda_taken_whole; expect: no hazard
older_cuda_taken_whole() {
  cuda_prefix old 11; cuda_prefix new 12; export CPATH=$PWD/new/include LDFLAGS=-L$PWD/new/lib64; sound
  CPATH=$PWD/old/include:$CPATH LDFLAGS="-L$PWD/old/lib64 $LDFLAGS"; unsound
}

# scenario verbs_only_copy_is_legacy; expect: header-too-old; names: legacy Mellanox OFED; needs: /usr/include/infiniband/verbs.h
verbs_only_copy_is_legacy() {
  sound; mofed_header old; mount -n --bind old/infiniband/verbs.h /usr/include/infiniband/verbs.h; unsound
}
