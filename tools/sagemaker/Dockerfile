# An image for SageMaker training jobs; docs/sagemaker.md has the arguments. From the checkout:
#   docker build -f tools/sagemaker/Dockerfile -t millrace .
ARG BUILD_IMAGE=debian:12-slim
ARG RUN_IMAGE=debian:12-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN tools/scripts/install-packages.sh build && make -j"$(nproc)" deb

FROM ${RUN_IMAGE}
# The host keys that openssh-server makes as it is installed are never used, so none is kept.
RUN --mount=from=build,source=/source/build/deb,target=/packages \
    apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        /packages/millrace*.deb ca-certificates openssh-client openssh-server \
    && rm -rf /etc/ssh/ssh_host_* /var/lib/apt/lists/*

# Trainers on several hosts need a key that all of them hold. With SSH_KEY=image one is made here,
# and then WHOEVER CAN PULL THE IMAGE can log in as root to any of its jobs that they can reach.
ARG SSH_KEY=none
RUN if [ "$SSH_KEY" = image ]; then \
        mkdir -p /etc/millrace/ssh && ssh-keygen -q -t ed25519 -N '' -f /etc/millrace/ssh/key; \
    else [ "$SSH_KEY" = none ]; fi

# SageMaker adds the argument `train`. With no shell in between, its SIGTERM reaches the program.
ENTRYPOINT ["millrace"]
CMD ["train"]
