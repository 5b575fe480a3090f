# shellcheck shell=bash
# Listeners on loopback, a node whose names come from a file alone, and real PyTorch.

# shellcheck source=../../wheels/blocks.bash
. "${BASH_SOURCE%/*}/../../wheels/blocks.bash"

python=/usr/bin/python3
ip link set lo up

hold() { # hold PORT [ARGUMENT…]: a listener that ends with the scenario
  printf '%s\n' 'import signal, socket, sys' 'server = socket.create_server(("127.0.0.1", int(sys.argv[1])))' \
    'open("held", "w").close(); signal.pause()' > holder.py
  setpriv --pdeathsig KILL "$python" holder.py "$@" > /dev/null 2>&1 &
  local try; for try in {1..300}; do [ ! -e held ] || return 0; sleep 0.1; done
  echo "nothing listens after $try tries"; return 1
}

known_names() { # known_names [NAME…]: all that resolves, beside localhost
  printf '127.0.0.1 %s\n' localhost "$@" > hosts; echo 'hosts: files' > nsswitch.conf
  [ -e .names ] || { mount -n --bind hosts /etc/hosts; mount -n --bind nsswitch.conf /etc/nsswitch.conf; touch .names; }
}

with_torch() { # ./join.py joins a group, and waits for that only briefly
  environment torch; export GLOO_SOCKET_IFNAME=lo
  printf '%s\n' 'import datetime, torch.distributed as dist' \
    'dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=3))' > join.py
}
