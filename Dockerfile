# Alpine's toolchain links musl statically, so the image needs no C library.
FROM docker.io/library/rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /source
COPY Cargo.toml Cargo.lock build.rs ./
COPY src src
# Cargo wants a file for each target that Cargo.toml names.
COPY benches/figures/main.rs benches/figures/
COPY tests/e2e/main.rs tests/e2e/
RUN cargo build --locked --profile dist --bin tenure \
    && install -D target/dist/tenure /out/tenure

# To package a static binary that is built already: --build-context build=FOLDER, with FOLDER/out/tenure.
FROM scratch
COPY --from=build /out/tenure /tenure
USER 65532:65532
EXPOSE 8443 9090
ENTRYPOINT ["/tenure"]
CMD ["--help"]
