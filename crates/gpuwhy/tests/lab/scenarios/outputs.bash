# shellcheck shell=bash

table() { # `table PATH STATUS [read]`
  gfortran -x f95 -ffree-form - -o table <<'F'
character(99) :: path, status
call getarg(1, path); call getarg(2, status)
open (10, file=path, status=status)
if (iargc() > 2) read (10, *) i
if (iargc() == 2) write (10, *) 1
end
F
}

hold() { # hold COMMAND…, which prints a line once it has its lock, and keeps that while its input is open
  mkfifo keep held; "$@" < keep > held & exec 8> keep; read -r < held
}

# scenario output_of_fortran; expect: output-unwritable; names: run07 does not exist; needs: gfortran; at plain: may be missed
output_of_fortran() {
  table; mkdir -p results/run06; healthy ./table results/run06/a.dat replace
  broken ./table results/run07/a.dat replace; cured ./table results/run07/a.dat replace
}

# scenario output_of_python_is_read_only; expect: output-unwritable; names: reference is read-only; needs: python3; also at: plain
output_of_python_is_read_only() {
  echo 'open("reference/mean.txt", "w")' > job.py
  tmpfs reference; healthy python3 job.py; remount reference ro; broken python3 job.py
}

# scenario output_of_a_redirection; expect: output-unwritable; names: mkdir -p; also at: plain
output_of_a_redirection() {
  mkdir 'step 1'; healthy sh -c 'date > "step 1/a"'; broken sh -c 'date > "step 2/a"'; cured sh -c 'date > "step 2/a"'
}

# scenario output_never_checked; expect: output-unwritable; names: is someone else's; needs: root setpriv; at plain: may be missed
output_never_checked() {
  app dump <<< 'int main(void) { return fprintf(fopen("shared/a", "w"), "%d", 1) < 0; }'
  local job=(setpriv --reuid 4321 --regid 4321 --clear-groups ./dump)
  chmod 755 .; mkdir -m 777 shared; healthy "${job[@]}"; rm shared/a; chmod 755 shared; broken "${job[@]}"
}

# scenario output_was_an_input; expect: no-environment-cause; needs: gfortran
output_was_an_input() { table; echo 1 > a.dat; healthy ./table a.dat unknown read; broken ./table input/a.dat unknown read; }

# scenario output_was_done_without; expect: no-environment-cause; needs: python3
output_was_done_without() {
  printf '%s\n' 'import sys' 'try: open("logs/a", "w")' 'except OSError: pass' 'open(sys.argv[1])' > job.py
  healthy python3 job.py job.py; broken python3 job.py mesh.txt
}

# scenario lock_on_a_database; expect: lock-held; names: ) holds the lock on; needs: python3; also at: plain
lock_on_a_database() {
  echo 'import sqlite3, sys; db = sqlite3.connect(sys.argv[1], timeout=0); db.execute("begin exclusive"); print(flush=True); sys.stdin.read()' > job.py
  healthy python3 job.py runs.db < /dev/null; hold python3 job.py runs.db; broken python3 job.py runs.db < /dev/null
}

# scenario lock_refused_in_silence; expect: lock-held; names: flock (pid; needs: flock; at plain: may be missed
lock_refused_in_silence() { healthy flock -n .lock true; hold flock .lock sh -c 'echo; cat'; broken flock -n .lock true; }

# scenario lock_was_not_in_the_way; expect: no-environment-cause; needs: python3 flock
lock_was_not_in_the_way() {
  hold flock notes.txt sh -c 'echo; cat'
  healthy python3 -c 'open("notes.txt", "a")'; broken python3 -c 'open("notes.txt", "a"); [][0]'
}

# scenario locks_are_not_implemented; expect: file-locking-unsupported; names: filer:/export/work; needs: python3
locks_are_not_implemented() {
  lib ./nolocks.so '#include <errno.h>
int flock(void) { errno = ENOSYS; return -1; }'
  mkdir work; mount -n -t tmpfs filer:/export/work work; cd work || return
  echo 'import fcntl; fcntl.flock(open("index", "w"), fcntl.LOCK_EX)' > job.py
  healthy python3 job.py; LD_PRELOAD=$OLDPWD/nolocks.so broken python3 job.py
}

# scenario locks_were_not_what_is_missing; expect: nothing confident; needs: python3
locks_were_not_what_is_missing() { healthy python3 -c pass; broken python3 -c 'raise OSError(38, "Function not implemented")'; }

# scenario lock_file_left_behind; expect: lock-held; names: index.lock is still there; needs: git
lock_file_left_behind() { git init -q .; touch a; healthy git add a; touch .git/index.lock; broken git add a; }

# scenario output_after_a_failed_cd; expect: output-unwritable; names: could not enter a directory; at plain: may be missed
output_after_a_failed_cd() {
  mkdir -p run7/out; printf '%s\n' 'cd run7' 'date > out/started' > job; healthy bash job; rm -r run7; broken bash job
}
