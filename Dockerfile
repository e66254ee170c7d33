# Any Debian image with cargo and a C compiler will do.
ARG BUILDER=rust:1.95-slim-bookworm

# Cargo wants to see every target of the workspace, even to build one. With the others emptied, a change to a
# script or a test leaves the build cached.
FROM ${BUILDER} AS sources
COPY . /build
RUN cd /build && find . -type f ! -path './src/*' ! -name '*.toml' ! -name Cargo.lock ! -name '*.rs' -delete \
    && find . -type f ! -path './src/*' -name '*.rs' -exec truncate --size 0 {} +

FROM ${BUILDER} AS build
WORKDIR /build
COPY --from=sources /build .
# Cargo goes by file times, and the cache may have seen a newer checkout than this one.
# Two flags keep the image under 30 MB. Packed relocations need glibc 2.36, which the image brings with it. The other
# flag keeps the compiler from copying large `#[inline]` functions into each of their callers.
RUN --mount=type=cache,id=ottla-cargo,target=/cache,sharing=locked \
    touch src/lib.rs src/main.rs \
    && CARGO_HOME=/cache/home RUSTFLAGS=-Cllvm-args=-inlinehint-threshold=100 \
        cargo rustc --bin ottla --profile dist --locked --target-dir /cache/target \
        -- -C link-arg=-Wl,-z,pack-relative-relocs \
    && cp /cache/target/dist/ottla /usr/local/bin/

# From the same image, so that ottla runs on the C library that it was linked against.
FROM ${BUILDER} AS base
RUN apt-get update -qq && apt-get install -qq -y --no-install-recommends busybox netcat-openbsd
COPY docker/assemble-base /usr/local/bin/
RUN assemble-base /base
COPY docker /docker
RUN /docker/install-scripts /base

FROM scratch
COPY --from=base /base /
COPY LICENSE /usr/share/doc/ottla/copyright
COPY --from=build /usr/local/bin/ottla /usr/local/bin/
ENV PATH=/usr/local/bin:/usr/bin
# By number, so that Kubernetes can tell that it is not root.
USER 1000:1000
WORKDIR /var/lib/ottla
# The only one. With /var/lib/kafka/data too, compose would hand on the anonymous volume of the Apache Kafka
# that this replaces, and ottla would refuse it.
VOLUME /var/lib/ottla
EXPOSE 9092 9192
HEALTHCHECK --interval=5s --timeout=3s --start-period=10s CMD ["ottla-healthcheck"]
ENTRYPOINT ["ottla-entrypoint"]
