# This image has not been built or run yet. docs/deployment.md tells how to run it, and why it may not get io_uring.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin sluicegate && strip target/release/sluicegate

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 /var/lib/sluicegate
COPY --from=build /src/target/release/sluicegate /usr/local/bin/
USER 65532:65532
WORKDIR /var/lib/sluicegate
ENV SLUICEGATE_LISTEN=0.0.0.0:8080
EXPOSE 8080
ENTRYPOINT ["sluicegate"]
