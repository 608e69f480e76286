# Any Debian-based image with Python 3.11 or newer and its venv module will do.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY daemon daemon
RUN python3 -m venv /opt/oopswatch \
 && /opt/oopswatch/bin/pip install --no-cache-dir --constraint constraints.txt '.[gce,nats]'

FROM ${BASE}
# Debian packages that sources and symbols call on, such as "openssh-client binutils".
ARG PACKAGES=""
RUN if [ -n "$PACKAGES" ]; then \
      apt-get update \
      && apt-get install --yes --no-install-recommends $PACKAGES \
      && rm -rf /var/lib/apt/lists/*; \
    fi \
 && groupadd --gid 9797 oopswatch \
 && useradd --uid 9797 --gid 9797 --home-dir /var/lib/oopswatch oopswatch \
 && install --directory --owner 9797 --group 9797 --mode 750 /var/lib/oopswatch
COPY --from=build /opt/oopswatch /opt/oopswatch

ENV PATH=/opt/oopswatch/bin:$PATH \
    STATE_DIRECTORY=/var/lib/oopswatch \
    OOPSWATCH_LISTEN=0.0.0.0:9797
# A number, so that Kubernetes can see that it is not root.
USER 9797:9797
VOLUME /var/lib/oopswatch
EXPOSE 9797
HEALTHCHECK --interval=30s --timeout=10s --start-period=15s CMD ["python3", "-c", \
  "import http.client, os, sys; \
  port = os.environ['OOPSWATCH_LISTEN'].rpartition(':')[2]; \
  daemon = http.client.HTTPConnection('127.0.0.1', int(port)); \
  daemon.request('GET', '/healthz'); \
  answer = daemon.getresponse(); \
  print(answer.read().decode()); \
  sys.exit(answer.status != 200)"]
ENTRYPOINT ["oopswatch"]
CMD ["watch", "--config", "/etc/oopswatch/oopswatch.toml"]
