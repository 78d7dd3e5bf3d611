# From the repository's root:
#   docker build -f examples/cluster/Dockerfile -t objring .
#   docker run --security-opt seccomp=examples/cluster/seccomp.json --ulimit memlock=-1 \
#     --network host --device /dev/infiniband --gpus all objring doctor
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin objring

# NVIDIA's container runtime adds libcuda. For AMD, start from an image that has ROCm's libamdhip64.
FROM debian:bookworm-slim
RUN apt-get update \
  && apt-get install -y --no-install-recommends ca-certificates ibverbs-providers libibverbs1 librdmacm1 \
  && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/objring /usr/local/bin/
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 65534:65534
ENTRYPOINT ["objring"]
