# shellcheck shell=bash
# A site's software tree under /opt, with real Lmod or real Environment Modules.

# Debian's two packages conflict, so Lmod is unpacked by tests/modules/fetch.
lmod() { # lmod MODULEPATH
  tmpfs /opt; style=lua; cp -a /var/tmp/gpuwhy-lmod /opt/lmod
  export MODULEPATH=$1 BASH_ENV=/opt/lmod/init/bash LMOD_IGNORE_CACHE=1
  # shellcheck source=/dev/null
  . "$BASH_ENV"
}

tcl_modules() { # tcl_modules MODULEPATH
  tmpfs /opt; style=tcl; export MODULEPATH=$1
  # shellcheck source=/dev/null
  . /usr/share/modules/init/bash
}

modulefile() { # modulefile DIRECTORY NAME/VERSION [LINES…], for what is installed in /opt/sw/NAME/VERSION
  local file=$1/$2 root=/opt/sw/$2 name=${2%/*} pair; shift 2; mkdir -p "${file%/*}" "$root"
  if [ "$style" = lua ]; then
    {
      printf 'help([==[\nIt has (some) "words"\n]==])\nlocal root = "%s"\nconflict("%s")\n' "$root" "$name"; printf '%s\n' "$@"
      echo 'prepend_path("CMAKE_PREFIX_PATH", root)'
      for pair in PATH:bin CPATH:include LIBRARY_PATH:lib LD_LIBRARY_PATH:lib PKG_CONFIG_PATH:lib/pkgconfig PYTHONPATH:python; do
        [ ! -d "$root/${pair#*:}" ] || echo "prepend_path(\"${pair%:*}\", pathJoin(root, \"${pair#*:}\"))"
      done
    } > "$file.lua"
  else
    {
      printf '#%%Module1.0\nproc ModulesHelp { } {\n    puts stderr {Name: %s}\n}\nconflict %s\n' "$name" "$name"; printf '%s\n' "$@"
      echo "prepend-path --delim {:} PATH {$root/bin}"
      echo "prepend-path --delim {:} CMAKE_PREFIX_PATH {$root/.}"
    } > "$file"
  fi
}

install_zoo() { # install_zoo VERSION: a library whose symbol has that version, with a header, a .pc file and a command
  local root=/opt/sw/Zoo/$1; mkdir -p "$root"/{bin,include,lib/pkgconfig}
  echo "ZOO_$1 { zoo; };" > zoo.map; lib "$root/lib/libzoo.so.1" 'int zoo(void) { return 0; }' -Wl,--version-script=zoo.map
  ln -s libzoo.so.1 "$root/lib/libzoo.so"; echo 'int zoo(void);' > "$root/include/zoo.h"
  printf 'Name: zoo\nDescription: zoo\nVersion: %s\nLibs: -lzoo\n' "$1" > "$root/lib/pkgconfig/zoo.pc"
  cp /usr/bin/sort "$root/bin/zootool"
  printf '#include <zoo.h>\nint main(void) { return zoo(); }\n' > use.c
}

script() { printf '%s\n' "${@:2}" > "$1"; chmod +x "$1"; }

virtual_environment() { # virtual_environment DIRECTORY, with the package that fit.py imports
  /usr/bin/python3 -m venv --without-pip "$1"; touch "$(echo "$1"/lib/python*)/site-packages/yaml2.py"; echo 'import yaml2' > fit.py
}
