#!/bin/sh
# usage: check-wgmma.sh NVCC ARGUMENT...
# Runs the compiler, and fails if ptxas serialised a kernel's wgmmas (C7510 and its neighbours). The kernel would be
# right but far slower, and ptxas says so only as "info", which no option turns into an error.
messages=$("$@" 2>&1)
status=$?
[ -z "$messages" ] || printf '%s\n' "$messages" >&2
case $messages in
  *"wgmma.mma_async instructions are serialized"*)
    echo "error: ptxas serialised the wgmmas of the kernel above. -DESTOC_CHECK_WGMMA=OFF builds it anyway." >&2
    exit 1
    ;;
esac
exit $status
