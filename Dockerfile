FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p lanternfish

FROM debian:bookworm-slim
# The system's roots, for `lanternfish check` and for brokers behind TLS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/lanternfish /usr/local/bin/
RUN install -d -m 700 -o 65534 -g 65534 /var/lib/lanternfish
USER 65534:65534
# Off loopback, it starts only with a certificate, a trusted proxy or --allow-plaintext.
ENV LANTERNFISH__LISTEN__UDP=0.0.0.0:7777
ENV LANTERNFISH__LISTEN__HTTP=0.0.0.0:3536
# Games go on after a restart if the next container has the same volume.
ENV LANTERNFISH__STATE__DIR=/var/lib/lanternfish
VOLUME /var/lib/lanternfish
EXPOSE 7777/udp 3536/tcp
ENTRYPOINT ["lanternfish"]
