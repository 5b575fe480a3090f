# shellcheck shell=bash
# Small projects for real build systems, and a package for them to find.

main_c() { echo 'int main(void) { return 0; }' > a.c; }
cmake_project() { main_c; printf '%s\n' 'cmake_minimum_required(VERSION 3.16)' "$@" > CMakeLists.txt; }
meson_project() { main_c; printf '%s\n' "$@" > meson.build; }
autoconf_project() { printf '%s\n' 'AC_INIT([a], [1])' AC_PROG_CC "$@" AC_OUTPUT > configure.ac; autoconf; }
afresh() { printf '%s\n' 'rm -rf b' "$*" > build; }

install_zoo() { # install_zoo PREFIX VERSION: a header, a library, and the files of pkg-config and CMake
  mkdir -p "$1"/{include,lib/pkgconfig,lib/cmake/Zoo}; echo 'int zoo_feed(void);' > "$1/include/zoo.h"
  echo 'int zoo_feed(void) { return 0; }' | cc -shared -fPIC -xc - -o "$1/lib/libzoo.so"
  printf '%s\n' 'Name: zoo' 'Description: zoo' "Version: $2" "Cflags: -I$1/include" "Libs: -L$1/lib -lzoo" > "$1/lib/pkgconfig/zoo.pc"
  touch "$1/lib/cmake/Zoo/ZooConfig.cmake"
  printf '%s\n' "set(PACKAGE_VERSION \"$2\")" 'if(NOT PACKAGE_VERSION VERSION_LESS PACKAGE_FIND_VERSION)' \
    'set(PACKAGE_VERSION_COMPATIBLE TRUE)' 'endif()' > "$1/lib/cmake/Zoo/ZooConfigVersion.cmake"
}

path_without() { # a PATH with the system's programs but for these
  mkdir "$HOME/path"; ln -s /usr/bin/* "$(type -P gpuwhy)" "$HOME/path" 2> /dev/null || true
  (cd "$HOME/path" && rm -f "$@"); export PATH=$HOME/path
}

of_an_older_gfortran() { zcat < "$1" | sed "1s/version '[0-9]*'/version '14'/" | gzip > tmp/mod; cat tmp/mod > "$1"; }
