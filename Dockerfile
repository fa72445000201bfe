# Untested: no image has been built from this file.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked -p chainsink

FROM debian:bookworm-slim
# PostgreSQL is for the private server, so its package must not make a cluster of its own.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates postgresql-common \
    && echo 'create_main_cluster = false' >>/etc/postgresql-common/createcluster.conf \
    && apt-get install -y --no-install-recommends postgresql \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/chainsink chainsink
COPY --from=build /src/target/release/chainsink /usr/bin/
USER chainsink
ENV CHAINSINK_DATA_DIR=/var/lib/chainsink
VOLUME /var/lib/chainsink
ENTRYPOINT ["chainsink"]
