FROM rust:1-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev libsasl2-dev python3
WORKDIR /source
COPY . .
# The caches spare a later build from compiling RocksDB again.
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    scripts/notices.py >/THIRD-PARTY-NOTICES \
    && cargo install --locked --path crates/freshet --root /installed

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends \
      ca-certificates krb5-user libsasl2-2 libsasl2-modules-gssapi-mit libssl3 libstdc++6 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 999 --create-home --home-dir /var/lib/freshet freshet
COPY --from=build /installed/bin/freshet /usr/local/bin/
COPY --from=build /source/LICENSE /THIRD-PARTY-NOTICES /usr/local/share/doc/freshet/
USER 999
WORKDIR /var/lib/freshet
VOLUME /var/lib/freshet
# A published port does not reach a container's loopback.
ENV KSQL_LISTENERS=http://0.0.0.0:8088 KSQL_FRESHET_DATA_DIR=/var/lib/freshet
EXPOSE 8088
ENTRYPOINT ["freshet"]
CMD ["server"]
