#!/usr/bin/env bash
# ray-and-flows RAY_START_OPTION... -- SERVE_OPTION...
# A build must run on a node of its Ray cluster, so the flows share a container with one. When either ends, so does
# the other, and the container is restarted.
set -u

node_options=()
while [ "${1?Give the options of ray start, then --, then those of wildnav-flows serve}" != -- ]; do
  node_options+=("$1")
  shift
done
shift

ray start --block "${node_options[@]}" &
node=$!
wildnav-flows serve "$@" &
flows=$!

trap : TERM INT
wait -n
status=$?

# The flows go first, since cancelling their runs needs the node.
for process in "$flows" "$node"; do
  kill -TERM "$process" 2>/dev/null
  wait "$process"
done
exit "$status"
