#!/usr/bin/env bash
# Check the cpu backend's three precisions on an emulated ARM processor. `make arm` runs this.
# It needs Linux, qemu-user and micromamba. Usage: on_arm.sh FOLDER_FOR_PYTHON
set -euo pipefail
arm="$(realpath -m "$1")"
cd "$(dirname "$0")/../.."

if [ ! -e "$arm/ready" ]; then
  micromamba create -q -y -p "$arm" -c conda-forge --platform linux-aarch64 \
    python=3.12 libstdcxx sysroot_linux-aarch64=2.28
  python3 -m pip install -q --no-compile --target "$arm/lib/python3.12/site-packages" --upgrade \
    --python-version 3.12 --only-binary :all: \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
    --platform manylinux2014_aarch64 .
  rm -r "$arm"/lib/python3.12/site-packages/minibert{,_kernels} # the checkout is what we test
  touch "$arm/ready"
fi

minibert() {
  PYTHONPATH=.:kernels NUMBA_CACHE_DIR="$arm/kernels" LD_LIBRARY_PATH="$arm/lib" \
    qemu-aarch64 -cpu "$processor" -L "$arm/aarch64-conda-linux-gnu/sysroot" \
    "$arm/bin/python" -m minibert "$@"
}

# A Neoverse N1 has sdot, as every Apple processor does. A Cortex-A72 has not.
processor=neoverse-n1
minibert info | grep "sdot int8"
for precision in int8 mixed float32; do
  minibert kernels check --backend cpu --precision "$precision" | tail -n 1
done
processor=cortex-a72
minibert info | grep "portable int8"
minibert kernels check --backend cpu --precision int8 | tail -n 1
