//! Repairs, the journal, and what can go wrong with them.

use crate::support::{Sandbox, Tests};

pub const TESTS: Tests = &[
    (
        "nothing_changes_without_consent_or_without_a_cause",
        "namespaces python3",
        nothing_changes_without_consent_or_without_a_cause,
    ),
    ("a_repair_that_does_not_hold_is_rolled_back", "namespaces python3", a_repair_that_does_not_hold_is_rolled_back),
    (
        "undo_restores_a_file_whole_and_refuses_one_that_was_changed",
        "namespaces python3",
        undo_restores_a_file_whole_and_refuses_one_that_was_changed,
    ),
    (
        "a_job_that_uses_the_journal_itself_is_repaired",
        "namespaces python3",
        a_job_that_uses_the_journal_itself_is_repaired,
    ),
    ("hostile_paths_execute_nothing", "namespaces python3", hostile_paths_execute_nothing),
    (
        "a_full_disk_and_a_read_only_home_lose_nothing",
        "namespaces python3",
        a_full_disk_and_a_read_only_home_lose_nothing,
    ),
    (
        "two_fixes_at_once_both_land_and_are_undone_in_turn",
        "namespaces python3",
        two_fixes_at_once_both_land_and_are_undone_in_turn,
    ),
    (
        "a_corrupt_journal_is_named_and_blocks_only_itself",
        "namespaces python3",
        a_corrupt_journal_is_named_and_blocks_only_itself,
    ),
    (
        "a_vendor_file_and_a_runpath_are_changed_only_when_allowed",
        "namespaces python3 root /etc/OpenCL/vendors/pocl.icd /usr/include/CL/cl.h",
        a_vendor_file_and_a_runpath_are_changed_only_when_allowed,
    ),
];

use crate::prove::SHADOWED;

/// Founding case 2: `ld.so.cache` gives the driver NVIDIA's GL.
pub const IN_PLACE: &str = r#"
build_scale; opencl_driver 'AMD Accelerated Parallel Processing' glFlush; nvidia_gl "$PWD/nvidia" 1
tmpfs /var/cache/ldconfig; ldconfig -X -C cache "$PWD/nvidia" -i; mount -n --bind cache /etc/ld.so.cache
"#;

fn nothing_changes_without_consent_or_without_a_cause() {
    Sandbox::new().isolated(&[SHADOWED, r#"
exits 2 gpuwhy fix --dry-run -- ./app > said; grep "remove : $PWD/old" said; exits 2 setsid -w gpuwhy fix -- ./app > said; grep 'add --yes' said
exits 2 gpuwhy fix --yes -- false; exits 2 gpuwhy fix --yes -- true; exits 2 gpuwhy undo --yes; exits 3 gpuwhy undo 7; test ! -e gpuwhy-env.sh
answer() { python3 -c 'import os, pty, sys; sys.exit(pty.spawn(["gpuwhy", "fix", "--", "./app"]) >> 8)' <<< "$1"; }
exits 2 answer n; test ! -e gpuwhy-env.sh; answer y; test -e gpuwhy-env.sh"#].concat());
}

fn a_repair_that_does_not_hold_is_rolled_back() {
    Sandbox::new().isolated(
        r#"
tmpfs scratch noexec; export TMPDIR=$PWD/scratch XDG_STATE_HOME=$PWD/state
exits 2 gpuwhy fix --yes -- sh -c 'cp /bin/true $TMPDIR/tool && $TMPDIR/tool && test ! -e gpuwhy-env.sh' > said
grep 'rolled back' said; test ! -e gpuwhy-env.sh; test -z "$(ls -A home)"; gpuwhy undo --list | grep '1  undone'"#,
    );
}

fn undo_restores_a_file_whole_and_refuses_one_that_was_changed() {
    Sandbox::new().isolated(&[SHADOWED, r#"
echo 'export MINE=1' > job.env; chmod 640 job.env; touch -d '2001-02-03 04:05:06.789' job.env; before=$(stat -c '%a %u %s %y' job.env)
exits 2 gpuwhy fix --yes --env-file job.env -- ./app > said; grep -e --unsafe said
gpuwhy fix --yes --unsafe --env-file job.env -- ./app; (. ./job.env; . ./job.env; ./app; test "$MINE$LD_LIBRARY_PATH" = "1$PWD/new")
exits 2 gpuwhy fix --yes --unsafe --env-file job.env -- ./app > said; grep 'made already' said
cp job.env fixed; echo '# more' >> job.env; exits 2 gpuwhy undo --yes > said; grep 'changed' said; grep more job.env
cp fixed job.env; gpuwhy undo --yes; test "$(stat -c '%a %u %s %y' job.env)$(cat job.env)" = "${before}export MINE=1"; exits 2 gpuwhy undo --yes 1"#].concat());
}

fn hostile_paths_execute_nothing() {
    Sandbox::new().isolated(
        r#"
place=$PWD/$'a b\'"\n$(touch ran)`touch ran`'; mkdir "$place"; top=$PWD; cd "$place"; export HOME=$place
lib "$place/new/libm1.so" 'int f(void) { return 0; }'; lib "$place/old/libm1.so" ''
app app new/libm1.so <<< 'int f(void); int main(void) { return f(); }'; export LD_LIBRARY_PATH=$place/old:$place/new
gpuwhy fix --yes --format json -o r.json -- ./app; sh -c '. ./gpuwhy-env.sh; ./app'
bash -c "$(python3 -c 'import json; print(json.load(open("r.json"))["action"]["usage"])'); ./app"
gpuwhy undo --yes; test ! -e gpuwhy-env.sh; test -z "$(find "$top" -name ran)""#,
    );
}

fn a_full_disk_and_a_read_only_home_lose_nothing() {
    Sandbox::new().isolated(&[SHADOWED, r#"
tmpfs /tmp; cp -a .bin app new old /tmp; cd /tmp; tmpfs /var/tmp mode=1777
export PATH=/tmp/.bin:$PATH HOME=/tmp/home LD_LIBRARY_PATH=/tmp/old:/tmp/new; hash -r; tmpfs home ro
gpuwhy fix --yes -- ./app; test -d /var/tmp/gpuwhy-journal-0/1; gpuwhy undo --yes; test ! -e gpuwhy-env.sh
tmpfs full size=4k; echo x > full/x; exits 2 gpuwhy fix --yes --env-file full/env -- ./app > said; grep 'No space' said; test "$(ls -A full)" = x
remount /var/tmp size=64k; cat /dev/zero > /var/tmp/filler 2> /dev/null || true
exits 2 gpuwhy fix --yes -- ./app > said; grep 'cannot write the journal' said; test ! -e gpuwhy-env.sh"#].concat());
}

fn two_fixes_at_once_both_land_and_are_undone_in_turn() {
    Sandbox::new().isolated(
        &[
            SHADOWED,
            r#"
tmpfs scratch noexec; export TMPDIR=$PWD/scratch; other=(sh -c 'cp /bin/true $TMPDIR/tool && $TMPDIR/tool')
gpuwhy fix --yes -- ./app & gpuwhy fix --yes -- "${other[@]}"; wait $!; (. ./gpuwhy-env.sh; ./app; "${other[@]}")
exits 2 gpuwhy undo --yes 1; gpuwhy undo --yes; gpuwhy undo --yes; test ! -e gpuwhy-env.sh"#,
        ]
        .concat(),
    );
}

fn a_corrupt_journal_is_named_and_blocks_only_itself() {
    Sandbox::new().isolated(
        &[
            SHADOWED,
            r#"
journal=home/.local/state/gpuwhy/journal; echo mine > two.env
gpuwhy fix --yes -- ./app; gpuwhy fix --yes --unsafe --env-file two.env -- ./app; cp two.env fixed
echo junk > $journal/2/data; exits 2 gpuwhy undo --yes > said; grep damaged said
truncate -s 40 $journal/2/record.json; exits 2 gpuwhy undo --yes > said; grep 2/record.json said; cmp two.env fixed
gpuwhy undo --list | grep '2  damaged'; gpuwhy undo --yes 1; gpuwhy fix --yes -- ./app | grep 'undo 3'"#,
        ]
        .concat(),
    );
}

fn a_vendor_file_and_a_runpath_are_changed_only_when_allowed() {
    Sandbox::new().isolated(&[IN_PLACE, r#"
cp sdk/libdriver.so original; exits 3 gpuwhy fix --yes --in-place -- ./scale queue
gpuwhy fix --yes --unsafe --in-place --max-runs 8 -- ./scale queue > said; grep 'is unsafe' said; ./scale queue; readelf -d sdk/libdriver.so | grep RUNPATH
gpuwhy undo --yes; cmp original sdk/libdriver.so; exits 134 ./scale queue
only_driver libpocl.so.1.0; job=(env -u OCL_ICD_VENDORS ./scale queue)
exits 2 gpuwhy fix --yes -- "${job[@]}" > said; tr -s ' \n' ' ' < said | grep 'needs --unsafe'
gpuwhy fix --yes --unsafe -- "${job[@]}"; "${job[@]}"; gpuwhy undo --yes; grep -x libpocl.so.1.0 /etc/OpenCL/vendors/only.icd"#].concat());
}

fn a_job_that_uses_the_journal_itself_is_repaired() {
    Sandbox::new().isolated(
        &[
            SHADOWED,
            r#"
gpuwhy fix --yes -- sh -c 'gpuwhy shm clean --yes; exec ./app'; gpuwhy undo --yes
exits 2 gpuwhy fix --yes -- sh -c '[ ! -e gpuwhy-env.sh ] || gpuwhy undo --yes; exec ./app' > said
grep 'undone while it was being checked' said; test ! -e gpuwhy-env.sh"#,
        ]
        .concat(),
    );
}
