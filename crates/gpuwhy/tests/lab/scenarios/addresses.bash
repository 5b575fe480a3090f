# shellcheck shell=bash disable=SC2154

# scenario port_of_torchrun_is_held; expect: port-in-use; names: PET_MASTER_PORT=29501; needs: /var/tmp/gpuwhy-wheels/complete ip setpriv
port_of_torchrun_is_held() {
  with_torch; local job=(python -m torch.distributed.run --no-python true); healthy "${job[@]}"
  hold 29500; broken "${job[@]}"; cured "${job[@]}"
}

# scenario port_in_a_variable_is_held; expect: port-in-use; names: holder.py 8000 --api-key; needs: python3 ip setpriv; also: prove fix; also at: plain
port_in_a_variable_is_held() {
  echo 'import asyncio, os; asyncio.run(asyncio.start_server(print, "127.0.0.1", os.environ["SERVER_PORT"]))' > serve.py
  export SERVER_PORT=8000; healthy "$python" serve.py
  hold 8000 --api-key k3yOfTheHolder9; broken "$python" serve.py
  if grep -rq k3yOfTheHolder9 "$results"; then echo "the holder's secret was written"; return 1; fi
  cured "$python" serve.py
}

# scenario port_in_an_option_is_held; expect: port-in-use; names: serve.py --port 8001; needs: python3 ip setpriv
port_in_an_option_is_held() {
  echo 'import socket, sys; socket.socket().bind(("127.0.0.1", int(sys.argv[2])))' > serve.py
  healthy "$python" serve.py --port 8000
  hold 8000; broken "$python" serve.py --port 8000; cured true
}

# scenario port_is_held_and_the_next_is_taken; expect: nothing confident; needs: gcc python3 ip setpriv
port_is_held_and_the_next_is_taken() {
  app serve <<'C'
#include <arpa/inet.h>
int main(int argc, char **argv) {
  struct sockaddr_in address = {AF_INET, htons(8000), {htonl(INADDR_LOOPBACK)}}; int server = socket(AF_INET, SOCK_STREAM, 0);
  while (bind(server, (void *)&address, sizeof address)) {
    perror("bind"); address.sin_port = htons(ntohs(address.sin_port) + 1); fputs("trying the next port\n", stderr);
  }
  return argc > 3;
}
C
  hold 8000; healthy ./serve --port 8000; broken ./serve --port 8000 fail
}

# scenario name_of_the_master_is_unknown; expect: hostname-unresolved; names: MASTER_ADDR=127.0.0.1; needs: /var/tmp/gpuwhy-wheels/complete ip
name_of_the_master_is_unknown() {
  with_torch; export MASTER_ADDR=$HOSTNAME MASTER_PORT=29500 RANK=0 WORLD_SIZE=1
  known_names "$HOSTNAME"; healthy python join.py
  known_names; broken python join.py; cured python join.py
}

# scenario name_of_this_node_is_unknown; expect: hostname-unresolved; names: >> /etc/hosts; needs: python3 ip; also at: plain
name_of_this_node_is_unknown() {
  printf '%s\n' 'import socket' 'address = socket.gethostbyname(socket.gethostname())' > job.py
  known_names "$HOSTNAME"; healthy "$python" job.py
  known_names; broken "$python" job.py
}

# scenario name_in_the_host_list_is_unknown; expect: hostname-unresolved; names: n02; needs: mpicc ssh ip
name_in_the_host_list_is_unknown() {
  build_mpi_program; known_names "$HOSTNAME"; export OMPI_MCA_plm=rsh OMPI_MCA_plm_rsh_agent='ssh -F none'
  healthy mpirun --host localhost ./barrier; broken mpirun --host n02 ./barrier
}

# scenario name_of_a_server_is_unknown; expect: nothing confident; needs: python3 ip
name_of_a_server_is_unknown() {
  printf '%s\n' 'import socket, sys' 'address = socket.gethostbyname(sys.argv[1])' > job.py
  known_names; healthy "$python" job.py localhost; broken "$python" job.py data.invalid
}
