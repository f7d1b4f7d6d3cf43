# From the repository's root:
#   docker build -f ops/Dockerfile --target coordinator -t patois-coordinator:0.1.0 .
#   docker build -f ops/Dockerfile --target worker -t patois-worker:0.1.0 .

# Debian drops a package's old version at each security update, so a pinned one would break the build.
# hadolint global ignore=DL3008

FROM rust:1.95-slim-bookworm AS tools
SHELL ["/bin/bash", "-euo", "pipefail", "-c"]
RUN apt-get update && apt-get install --yes --no-install-recommends g++ python3 && rm -rf /var/lib/apt/lists/*
ENV PATOIS_CACHE=/cache
WORKDIR /source
COPY scripts/setup.sh scripts/env.sh scripts/requirements.txt scripts/
RUN scripts/setup.sh etcd

FROM tools AS patois
COPY . .
RUN . scripts/env.sh && cargo build --release --locked --package patois

# Before the sources, so that a change to them does not download torch again.
FROM tools AS torch
RUN scripts/setup.sh torch

FROM torch AS trainer
COPY . .
RUN . scripts/env.sh && cargo build --release --locked --workspace

FROM debian:bookworm-slim AS base
# The certificates are for S3.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home patois
WORKDIR /home/patois
USER 10001:10001
ENTRYPOINT ["patois"]

# Also the client, and the etcd of the Compose file and the Helm chart.
FROM base AS coordinator
COPY --from=tools /cache/bin/etcd /usr/local/bin/
COPY --from=patois /source/target/release/patois /usr/local/bin/
EXPOSE 7700 7701
CMD ["--help"]

# torch's wheels bring CUDA and NCCL, and the container runtime brings the driver. Nothing needs Python.
FROM base AS worker
ARG PACKAGES=/cache/venv/lib/python3.11/site-packages
COPY --from=torch $PACKAGES/nvidia /opt/patois/nvidia
COPY --from=torch $PACKAGES/torch/lib /opt/patois/torch/lib
COPY --from=torch $PACKAGES/torch/version.py /opt/patois/torch/
COPY --from=trainer /source/target/release/patois /source/target/release/patois-trainer /usr/local/bin/
# Some Kubernetes services mount the driver in /usr/local/nvidia.
ENV LIBTORCH=/opt/patois/torch NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
EXPOSE 7702
CMD ["doctor"]
