# shellcheck shell=bash

# Founding case 4.
# scenario fd_fclose_of_stdin; expect: stdio-descriptor-reuse; names: /dev/nvidiactl; also at: events deep; also: fix; at plain: may be missed
fd_fclose_of_stdin() {
  cuda_app walk <<< 'if (argc > 1) fclose(freopen(argv[1], "r", stdin)); CK(cuInit) CK(cuMemAllocHost)'
  healthy ./walk; broken ./walk /dev/null
}

# scenario fd_device_closed_through_stdout; expect: stdio-descriptor-reuse; names: with freopen; also: prove; at plain: may be missed
fd_device_closed_through_stdout() {
  cuda_app walk <<< 'if (argc > 1) close(1); CK(cuInit) freopen("result.txt", "w", stdout); CK(cuMemAllocHost)'
  healthy ./walk; broken ./walk close
}

# scenario fd_launcher_closed_stdout; expect: stdio-descriptor-reuse; names: compute.cache; also: prove; at plain: may be missed
fd_launcher_closed_stdout() {
  cuda_app link <<< 'CK(cuLinkCreate) puts("linking"); fflush(stdout); CK(cuModuleLoad)'
  healthy sh -c './link; exit'; broken sh -c './link >&-; exit'
}

# scenario fd_closed_before_we_started; expect: stdio-descriptor-reuse; names: already closed; also: prove; at plain: may be missed
fd_closed_before_we_started() {
  cuda_app walk <<< 'CK(cuInit) CK(cuMemAllocHost)'; healthy ./walk; broken ./walk <&-
}

# scenario fd_python_closed_stdin; expect: stdio-descriptor-reuse; names: libcuda.so.1 then opened; needs: python3; also: prove; at plain: may be missed
fd_python_closed_stdin() {
  cuda_app unused <<< ''
  local job=(python3 -c 'import ctypes, os, sys
if sys.argv[1:]: os.close(0)
import json, decimal
cuda = ctypes.CDLL("driver/libcuda.so.1"); cuda.cuInit(); sys.exit("no pinned memory" if cuda.cuMemAllocHost() else 0)')
  healthy "${job[@]}"; broken "${job[@]}" close
}

# scenario fd_redirection_idiom; expect: undetermined
fd_redirection_idiom() {
  cuda_app job <<< 'close(1); creat("log", 0600); CK(cuInit) CK(cuMemAllocHost) if (argc > 1) return 2;'
  healthy ./job; broken ./job fail
}

# scenario fd_reused_without_harm_then_a_crash; expect: nothing confident
fd_reused_without_harm_then_a_crash() {
  cuda_app job <<< 'close(0); CK(cuInit) return atoi(argv[1]);'
  healthy ./job 0; broken ./job
}
