# Takes the place of RabbitMQ's image in a compose file. docs/install.md says what carries over.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package leveret \
    && strip target/release/leveret \
    && packaging/third_party_notices.py > third-party-notices

FROM debian:bookworm-slim
# Webhooks need the authorities. The user has the name and number that own RabbitMQ's volumes and key files, and
# the data folder is open to all so that `user:` may name another.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -r /var/lib/apt/lists/* \
    && groupadd --system --gid 999 rabbitmq \
    && useradd --system --uid 999 --gid rabbitmq --home-dir /var/lib/rabbitmq rabbitmq \
    && install -d -o rabbitmq -g rabbitmq -m 1777 /var/lib/rabbitmq /var/lib/rabbitmq/mnesia \
    && install -d -o rabbitmq -g rabbitmq /etc/rabbitmq \
    && ln -s leveret /usr/local/bin/rabbitmqctl \
    && ln -s leveret /usr/local/bin/rabbitmq-diagnostics \
    && ln -s leveret /usr/local/bin/rabbitmqadmin \
    && ln -s leveret /usr/local/bin/rabbitmq-plugins \
    && ln -s leveret /usr/local/bin/rabbitmq-queues \
    && ln -s leveret /usr/local/bin/rabbitmq-upgrade \
    && ln -s leveret /usr/local/bin/rabbitmq-streams \
    && ln -s docker-entrypoint.sh /usr/local/bin/rabbitmq-server
COPY packaging/container/entrypoint /usr/local/bin/docker-entrypoint.sh
COPY packaging/container/10-defaults.conf /etc/rabbitmq/conf.d/
COPY --from=build /source/LICENSE /source/third-party-notices /usr/share/doc/leveret/
COPY --from=build /source/target/release/leveret /usr/local/bin/

# Compose files mount either /var/lib/rabbitmq or its mnesia. The data must be within both.
ENV LEVERET_DATA_DIR=/var/lib/rabbitmq/mnesia/leveret
# rabbitmq-plugins writes enabled_plugins there, also in a Dockerfile that builds on this one.
ENV LEVERET_CONFIG_DIR=/etc/rabbitmq
# The Erlang cookie is in it.
ENV HOME=/var/lib/rabbitmq
VOLUME /var/lib/rabbitmq
EXPOSE 1883 5551 5552 5671 5672 8883 15671 15672 15673 15674 15675 15676 15677 15678 15691 15692 25672 61613 61614
HEALTHCHECK --interval=10s CMD ["leveret", "ctl", "check_running"]
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["leveret", "serve"]
