# syntax=docker/dockerfile:1
# The factory: wildnav, Ray and Prefect. From the repository's root:
#   docker build -f docker/factory.Dockerfile -t wildnav-factory .
# torch's wheels bring their own CUDA, so it serves CPU and GPU nodes alike. For V100s, see training.Dockerfile.
FROM python:3.11-slim-bookworm

# LoGeR uses torch.compile, which needs a compiler as it runs.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc g++ libc6-dev \
    && rm -rf /var/lib/apt/lists/*

# Pi3X is not on PyPI, and its weights are for non-commercial use. To add it, give a URL that pip can install.
ARG PI3=""
# hadolint ignore=DL3013
RUN --mount=type=bind,target=/source --mount=type=cache,target=/root/.cache/pip \
    pip install --constraint /source/constraints.txt "/source[flows,loger,ros,s3,web]" ${PI3:+"$PI3"}
COPY --chmod=755 docker/ray-and-flows.sh /usr/local/bin/ray-and-flows

# Without that file a Ray head asks the clouds' metadata addresses where it runs, even with usage stats off.
RUN useradd --create-home --uid 1000 wildnav \
    && echo '{}' > /home/wildnav/ray_bootstrap_config.yaml \
    && install --directory --owner wildnav /home/wildnav/.cache /work
ENV HOME=/home/wildnav \
    NUMBA_CACHE_DIR=/home/wildnav/.cache/numba \
    PYTHONUNBUFFERED=1 \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT=false \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/home/wildnav/prefect-ui \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    HF_HUB_DISABLE_TELEMETRY=1 \
    DO_NOT_TRACK=1
USER 1000
WORKDIR /work
CMD ["wildnav", "--help"]
