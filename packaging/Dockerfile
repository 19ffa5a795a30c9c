# From the top of the checkout: docker build -f packaging/Dockerfile -t varve .
FROM debian:bookworm-slim AS build
WORKDIR /src
COPY . .
RUN ./dev package /packages

FROM debian:bookworm-slim
COPY --from=build /packages/*.deb /tmp/
# The user comes first, so that its id is the same in every build and a volume stays readable.
RUN groupadd --gid 9092 varve \
    && useradd --uid 9092 --gid varve --home-dir /var/lib/varve --shell /usr/sbin/nologin varve \
    && apt-get update \
    && apt-get install --yes --no-install-recommends /tmp/varve_*.deb \
    && rm -rf /tmp/varve_*.deb /var/lib/apt/lists/*
# A file, and not variables, which would beat the listeners of a file that is mounted over it.
COPY packaging/container.conf /etc/varve/varved.conf
RUN chmod 0644 /etc/varve/varved.conf
USER 9092:9092
VOLUME /var/lib/varve
EXPOSE 9092
ENTRYPOINT ["varved", "--config", "/etc/varve/varved.conf"]
