#!/usr/bin/env bash
# The GPU tests, then each network beside its PyTorch twin. It needs `.[cuda,dev]`, with a CUDA
# build of PyTorch. Each part has a time limit, so that all of it ends within eight minutes.
set -uo pipefail
cd "$(dirname "$0")/.."
python -c 'import jax, torch; assert jax.default_backend() == "gpu" and torch.cuda.is_available()' ||
    { echo "JAX and PyTorch must both see a GPU" >&2; exit 2; }

status=0
JAX_PLATFORMS=cuda,cpu timeout 100 python -m pytest -q tests/test_accelerator.py || status=1
for network in rednet dra_paper; do
    timeout 180 python -m benchmarks.networks $network --rounds 1 --batch-size 32 \
        --precision bfloat16 --ways eager compiled || status=1
done
exit $status
