# syntax=docker/dockerfile:1
# wildnav-model with DeepSpeed, on a torch that still has kernels for V100s. From the repository's root:
#   docker build -f docker/training.Dockerfile -t wildnav-training .
# CUDA 13 dropped the V100. The devel image has nvcc, which DeepSpeed looks for.
FROM nvidia/cuda:12.8.1-devel-ubuntu24.04

# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/wildnav \
    && install --directory --owner 1000 /work /home/wildnav /home/wildnav/.cache
ENV PATH=/opt/wildnav/bin:$PATH
# torch's public list of architectures can be empty without a GPU, as during a build.
RUN --mount=type=bind,target=/source --mount=type=cache,target=/root/.cache/pip \
    pip install --constraint /source/constraints-v100.txt "/source/training[deepspeed,s3]" \
    && python -c "import torch; assert 'sm_70' in torch._C._cuda_getArchFlags(), 'this torch has no V100 kernels'"

ENV HOME=/home/wildnav \
    PYTHONUNBUFFERED=1 \
    HF_HUB_DISABLE_TELEMETRY=1 \
    DO_NOT_TRACK=1
USER 1000
WORKDIR /work
ENTRYPOINT ["wildnav-model"]
