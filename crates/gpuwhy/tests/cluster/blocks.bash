# shellcheck shell=bash
# Real daemons on loopback, in the test's own namespaces. They end with its PID namespace.

await() { local _; for _ in {1..1200}; do "$@" && return; sleep 0.1; done; echo "never: $*" >&2; tail -n 5 /run/cluster/*.log >&2; return 1; }
in_state() { [ "$(squeue -h -j "$1" -t all -o %T)" = "$2" ]; }
waits_for() { [ "$(squeue -h -j "$1" -o %r)" = "$2" ]; }
node_is() { sinfo -h -n "$1" -o '%T %E' | grep -q "$2"; }

own_network() {
  ip link set lo up; ip addr add 192.0.2.1/32 dev lo; hostname localhost; tmpfs /run; mkdir -p /run/cluster/state /run/sshd
  tmpfs /usr/local/bin; cp .bin/gpuwhy /usr/local/bin; PATH=${PATH#*:}; tmpfs /etc/OpenCL/vendors
}

# slurm SETTINGS: three nodes. n2's /tmp is noexec, and n3 has another libibverbs.
slurm() {
  local d=/run/cluster node verbs; own_network; export SLURM_CONF=$d/slurm.conf
  verbs=$(realpath /usr/lib/*-linux-gnu/libibverbs.so.1); { cat "$verbs"; echo rebuilt; } > $d/libibverbs
  (umask 077; head -c 1024 /dev/urandom > $d/key)
  printf '%s\n' ClusterName=test 'SlurmctldHost=localhost(127.0.0.1)' SlurmUser=root AuthInfo=socket=$d/munge.sock StateSaveLocation=$d/state \
    SlurmdSpoolDir=$d/spool-%n SlurmctldPidFile=$d/ctld.pid SlurmdPidFile=$d/%n.pid SlurmdLogFile=$d/%n.log ProctrackType=proctrack/linuxproc \
    TaskPlugin=task/none MpiDefault=none ReturnToService=2 SlurmdParameters=config_overrides SchedulerParameters=batch_sched_delay=0 \
    'NodeName=n[1-3] NodeHostname=n[1-3] NodeAddr=127.0.0.1,127.0.0.1,127.0.0.1 Port=[17001-17003] CPUs=1' \
    'PartitionName=main Nodes=ALL Default=YES State=UP' "$@" > "$SLURM_CONF"
  cow /etc; mkdir -p /etc/slurm; ln -sf "$SLURM_CONF" /etc/slurm/slurm.conf
  munged -F -f --key-file=$d/key --socket=$d/munge.sock --pid-file=$d/munge.pid --seed-file=$d/munge.seed > $d/munge.log 2>&1 &
  await test -S $d/munge.sock; [[ $* != *slurmdbd* ]] || database; slurmctld -D > $d/ctld.log 2>&1 &
  for node in 'n1 exec' 'n2 noexec' "n3 exec $verbs"; do
    # shellcheck disable=SC2016,SC2086
    unshare -m -u bash -c 'hostname "$0"; mount -n -t tmpfs -o "$1" tmpfs /tmp; [ -z "${2-}" ] || mount -n --bind /run/cluster/libibverbs "$2"
      exec slurmd -D -N "$0"' $node > /dev/null 2>&1 &
  done
  for node in n1 n2 n3; do await node_is $node '^idle '; done
}

# slurm_with_accounting SETTINGS: the same with slurmdbd. root has the account physics and the QOS normal and short.
slurm_with_accounting() {
  slurm AccountingStorageType=accounting_storage/slurmdbd AccountingStorageHost=127.0.0.1 AccountingStoragePass=/run/cluster/munge.sock \
    AccountingStorageEnforce=associations,limits,qos "$@"
}

database() {
  local d=/run/cluster; local options=(--no-defaults --user=root "--datadir=$d/db" "--tmpdir=$d" --innodb-log-file-size=8M --innodb-use-native-aio=0)
  mariadb-install-db "${options[@]}" --skip-test-db > $d/db.log 2>&1
  mariadbd "${options[@]}" --socket=$d/db.sock --bind-address=127.0.0.1 --skip-grant-tables >> $d/db.log 2>&1 &
  (umask 077; printf '%s\n' AuthInfo=socket=$d/munge.sock DbdHost=localhost DbdAddr=127.0.0.1 SlurmUser=root PidFile=$d/dbd.pid \
    StorageType=accounting_storage/mysql StorageHost=127.0.0.1 StorageUser=root > $d/slurmdbd.conf)
  await test -S $d/db.sock; slurmdbd -D > $d/dbd.log 2>&1 &
  await sh -c 'ss -Hltn | grep -q :6819'
  {
    sacctmgr -i add cluster test; sacctmgr -i add qos short MaxWall=10 MaxTRESPerJob=cpu=2
    sacctmgr -i add account physics; sacctmgr -i add user root Account=physics; sacctmgr -i modify user root set QOS=normal,short
  } > $d/accounts.log
}

# forget JOB…: restarts the controller with no state, once accounting has the jobs' ends.
forget() {
  local id; for id; do await is_accounted "$id"; done
  id=$(cat /run/cluster/ctld.pid); kill "$id"; wait "$id" || true
  echo FirstJobId=1000 >> "$SLURM_CONF"; slurmctld -D -c >> /run/cluster/ctld.log 2>&1 &
  await node_is n1 '^idle '; for id; do exits 1 scontrol show job "$id"; done
}
# A short job's end can arrive before its start, which has the directory.
is_accounted() {
  local states; states=$(sacct -n -j "$1" -o State) && [[ $states && $states != *@(RUNNING|PENDING)* ]] && ! sacct -nXP -j "$1" -o WorkDir | grep -qv ^/
}

# names CAUSE TEXT: r.json is sure of that cause, and has the text in its summary. paste_remedy N runs one of its remedies.
names() { json r.json "r['verdict'] == 'cause-found' and r['causes'][0]['id'] == '$1' and '$2' in r['summary']"; }
paste_remedy() { eval "$(python3 -c "import json; print(json.load(open('r.json'))['causes'][0]['remedies'][$1]['command'])")"; }

cow() { local d; d=$(mktemp -d -p /run); mkdir "$d"/{upper,work}; mount -n -t overlay -o "lowerdir=$1,upperdir=$d/upper,workdir=$d/work" overlay "$1"; }

# sshd_on NAME PORT SHELL-LINE: a host of that name, in a mount namespace in which the line has been run.
sshd_on() {
  local d=/run/cluster
  if [ ! -f $d/id ]; then
    ssh-keygen -q -t ed25519 -N '' -f $d/id; cow /etc
    printf '%s\n' 'Host *' 'HostName 127.0.0.1' "IdentityFile $d/id" 'StrictHostKeyChecking no' 'UserKnownHostsFile /dev/null' 'LogLevel ERROR' > /etc/ssh/ssh_config
  fi
  printf 'Host %s\nPort %s\n' "$1" "$2" >> /etc/ssh/ssh_config
  [ -n "$3" ] || return 0
  unshare -m -u bash -c "hostname $1; $3; exec /usr/sbin/sshd -D -f /dev/null -h $d/id -p $2 -o ListenAddress=127.0.0.1 -o AuthorizedKeysFile=$d/id.pub \
    -o StrictModes=no -o PidFile=none -o UsePAM=yes -o SetEnv=HOME=$PWD/home ${4-}" > /dev/null 2>&1 &
  await sh -c "ss -Hltn | grep -q :$2"
}
