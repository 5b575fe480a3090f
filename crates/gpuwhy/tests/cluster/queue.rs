//! Jobs that are refused, never start or fail in an array, on a real Slurm with real accounting.

use crate::support::{Sandbox, Tests};

const NEEDS: &str =
    "namespaces python3 root slurmctld slurmd slurmdbd mariadbd munged ip /usr/include/infiniband/verbs.h";

pub const TESTS: Tests = &[
    (
        "a_refused_job_gets_the_limit_and_a_line_that_is_accepted",
        NEEDS,
        a_refused_job_gets_the_limit_and_a_line_that_is_accepted,
    ),
    (
        "a_job_that_will_never_start_is_told_from_one_that_waits",
        NEEDS,
        a_job_that_will_never_start_is_told_from_one_that_waits,
    ),
    (
        "a_job_that_was_not_launched_is_told_from_one_that_failed",
        NEEDS,
        a_job_that_was_not_launched_is_told_from_one_that_failed,
    ),
    (
        "an_array_is_grouped_also_after_the_controller_forgot_it",
        NEEDS,
        an_array_is_grouped_also_after_the_controller_forgot_it,
    ),
    (
        "a_heterogeneous_job_and_a_task_are_explained_and_inspected",
        NEEDS,
        a_heterogeneous_job_and_a_task_are_explained_and_inspected,
    ),
];

fn a_refused_job_gets_the_limit_and_a_line_that_is_accepted() {
    Sandbox::new().cluster(r#"
slurm_with_accounting EnforcePartLimits=ALL MaxArraySize=50 'PartitionName=debug Nodes=n[1-2] MaxTime=30'; sacctmgr -i modify qos short set Flags=DenyOnLimit
printf '%s\n' '#!/bin/sh' '#SBATCH -p debug' '#SBATCH --time=2:00:00' true > job
refused() { exits 1 gpuwhy run --format json -o r.json -- "${@:2}"; names job-rejected "$1"; }
refused '02:00:00, and partition debug allows 00:30:00' sbatch job; paste_remedy 0; paste_remedy 1
refused '00:20:00, and QOS short allows 00:10:00' sbatch -q short -t 20 job; paste_remedy 0; paste_remedy 1
refused '3 CPUs, and QOS short allows 2' sbatch -p main -q short -t 5 -n 3 job; paste_remedy 0
refused '3 nodes, and partition debug allows 2' sbatch -t 5 -N3 job; paste_remedy 0; paste_remedy 1
refused '--account is chemistry, and it can have only' sbatch -t 5 -A chemistry job; paste_remedy 0
refused '--partition is gpu, and it can have only main, debug' srun -p gpu -t 5 true; paste_remedy 0
refused '1 GPU on a node, and partition main allows none' salloc --gres=gpu:1 true
refused 'the cluster allows indices up to 49' sbatch -t 5 --array=1-200 job
refused 'partition debug allows 00:30:00' sh -c 'sbatch job; exit'
exits 1 sbatch job 2> log; exits 2 gpuwhy explain log --format json -o r.json; names job-rejected --time
exits 1 gpuwhy run --format json -o r.json -- srun false; json r.json 'not r["causes"]'"#);
}

fn a_job_that_will_never_start_is_told_from_one_that_waits() {
    Sandbox::new().cluster(r#"
slurm_with_accounting 'PartitionName=debug Nodes=n[1-2] MaxTime=30'; sacctmgr -i modify qos short set MaxJobsPerUser=1
waiting() { id=$(sbatch --parsable "${@:2}" --wrap true); await waits_for "$id" "$1"; }
never() { for command in inspect explain; do exits 2 gpuwhy $command --job "$id" --format json -o r.json; names job-rejected "$1"; done; }
waiting PartitionTimeLimit -p debug -t 100; never 'will never start: --time asks for 01:40:00, and partition debug allows 00:30:00'
paste_remedy 0; await in_state "$id" COMPLETED
waiting QOSMaxWallDurationPerJobLimit -q short -t 11; never 'QOS short allows 00:10:00'
waiting PartitionConfig -c 64; never '64 CPUs on a node, and partition main allows 1 CPU'
first=$(sbatch --parsable --wrap false); waiting DependencyNeverSatisfied -d "afterok:$first"; never "afterok:$first"
id=$(sbatch --parsable --deadline=now+1minutes -t 100 --wrap true); await in_state "$id" DEADLINE
exits 2 gpuwhy explain --job "$id" --format json -o r.json; names job-rejected --deadline

busy=$(sbatch --parsable -q short -t 5 -w n1 --wrap 'sleep 200'); await in_state "$busy" RUNNING
for options in 'QOSMaxJobsPerUserLimit -q short -t 5' 'Resources -w n1' 'BeginTime --begin=now+1hour' 'JobHeldUser -H' "Dependency -d afterok:$busy"; do
  waiting $options
  for command in inspect explain; do gpuwhy $command --job "$id" --format json -o r.json; json r.json "r['verdict'] == 'ok' and '${options%% *}' in str(r['evidence'])"; done
done"#);
}

fn a_job_that_was_not_launched_is_told_from_one_that_failed() {
    Sandbox::new().cluster(r#"
printf '#!/bin/sh\n[ ! -e %s/broken ]\n' "$PWD" > prolog; chmod +x prolog; slurm_with_accounting "Prolog=$PWD/prolog"
printf '%s\n' '#!/bin/sh' '#SBATCH -o logs/%x-%j.out' true > job
id=$(sbatch --parsable job); killed=$(sbatch --parsable --wrap 'kill -SEGV $$'); await in_state "$id" FAILED; await in_state "$killed" FAILED
for source in scontrol sacct; do
  [ $source = scontrol ] || forget "$id" "$killed"
  gpuwhy explain --job "$killed" --format json -o r.json; json r.json 'r["outcome"] == "failed" and not r["causes"]'
  exits 2 gpuwhy explain --job "$id" --format json -o r.json; names job-launch-failed "$PWD/logs, the directory for its output"; grep -q "\"$source\"" r.json
done
paste_remedy 0; sbatch --wait job
exits 1 gpuwhy run --format json -o r.json -- salloc -n1 srun -n2 true; names mpi-slots-exhausted '2 ranks, and the job has 1 slot'
touch broken; id=$(sbatch --parsable job); await waits_for "$id" 'launch failed requeued held'
exits 2 gpuwhy explain --job "$id" --format json -o r.json; names job-launch-failed prolog"#);
}

fn an_array_is_grouped_also_after_the_controller_forgot_it() {
    Sandbox::new().cluster(r#"
mkdir logs /dev/shm/small; tmpfs /dev/shm/small size=8k; slurm_with_accounting; cat > job <<'SH'
#!/bin/bash
#SBATCH -J sweep -o logs/%x-%A_%2a.out -e logs/%x-%A_%2a.err --array=0-8%3
echo "input $1"; [ ! -e mended ] || exit 0
case $SLURM_ARRAY_TASK_ID in
  1 | 2 | 7) exec python3 -c "{}['sample_$SLURM_ARRAY_TASK_ID']" ;;
  3 | 5) exec python3 -c 'with open("/dev/shm/small/out", "wb", 0) as f: [f.write(bytes(4096)) for _ in range(99)]' ;;
  8) scontrol update JobId="${SLURM_ARRAY_JOB_ID}_8" EndTime=now+1; sleep 200 ;;
esac
SH
id=$(sbatch --parsable -t 9 job a); await in_state "${id}_8" TIMEOUT; await sh -c '[ -z "$(squeue -h)" ]'
for source in scontrol sacct; do
  [ $source = scontrol ] || forget "$id"
  exits 2 gpuwhy explain --job "$id" --fail-on failure --format json -o r.json
  json r.json "sorted((g['members'], g['count'], g['outcome']) for g in r['jobs']) == [('${id}_8', 1, 'failed'), ('${id}_[0,4,6]', 3, 'succeeded'), ('${id}_[1-2,7]', 3, 'failed'), ('${id}_[3,5]', 2, 'failed')]"
  json r.json '"No space" in r["jobs"][2]["error"]["text"] and r["jobs"][3]["cause"] == "time-limit" and "KeyError" in r["error"]["text"]'
  gpuwhy explain --job "${id}_0" | grep ^ok; exits 2 gpuwhy explain --job "${id}_8" --format json -o one.json; json one.json '"jobs" not in r'
done
exits 2 gpuwhy explain logs --format json -o files.json; json files.json 'r["resubmit"]["command"] == "sbatch --array=1-3,5,7-8 SCRIPT"'
line=$(python3 -c 'import json; print(json.load(open("r.json"))["resubmit"]["command"])'); touch mended
[ "$line" = "cd $PWD && sbatch --parsable -t 9 --array=1-3,5,7-8%3 job a" ]
id=$(cd /; eval "$line"); await sh -c '[ -z "$(squeue -h)" ]'
gpuwhy explain --job "$id" --fail-on failure --format json -o r.json; json r.json "[g['members'] for g in r['jobs']] == ['${id}_[1-3,5,7-8]'] and r['verdict'] == 'ok'""#);
}

fn a_heterogeneous_job_and_a_task_are_explained_and_inspected() {
    Sandbox::new().cluster(r#"
slurm_with_accounting SchedulerParameters=batch_sched_delay=0,bf_interval=1
printf '%s\n' '#!/bin/sh' 'srun --het-group=0,1 sh -c "touch up.\$SLURMD_NODENAME; until [ -e go ]; do sleep 0.2; done"' 'python3 -c 1/0' > job
id=$(sbatch --parsable -w n1 : -w n3 job); await test -e up.n1 -a -e up.n3
gpuwhy inspect --job "$id" --format json -o r.json || true; json r.json '{p["host"] for p in r["processes"]} == {"n1", "n3"}'
touch go; await sh -c '[ -z "$(squeue -h)" ]'
for source in scontrol sacct; do
  [ $source = scontrol ] || forget "$id"
  exits 2 gpuwhy explain --job "$id" --fail-on failure --format json -o r.json; json r.json '"ZeroDivisionError" in r["error"]["text"] and "jobs" not in r'
  gpuwhy explain --job "$id+1" --format json -o r.json; grep "job $id+1 as" r.json
done
id=$(sbatch --parsable --array=1-4%2 --wrap 'touch "up.$SLURM_ARRAY_TASK_ID"; sleep 200'); await test -e up.1 -a -e up.2
gpuwhy inspect --job "$id" --format json -o r.json || true; json r.json "r['processes'] and '${id}_[1-2]' in str(r['notes'])"
gpuwhy inspect --job "${id}_4" | grep 'not started yet'
gpuwhy explain --job "$id" --format json -o r.json; json r.json "[g['members'] for g in r['jobs']] == ['${id}_[1-2]', '${id}_[3-4]']""#);
}
