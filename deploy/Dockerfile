# Build from the project's root: docker build -f deploy/Dockerfile -t agent-reach .
FROM python:3.13-slim
COPY pyproject.toml README.md /source/
COPY connectors /source/connectors
COPY reach_admin /source/reach_admin
COPY templates /source/templates
RUN pip install --no-cache-dir '/source[all]' && rm -r /source \
    && useradd --system --create-home --home-dir /data reach
USER reach
ENV REACH_HOME=/data/home
VOLUME /data
EXPOSE 8600
ENTRYPOINT ["agent-reach"]
CMD ["start", "--host", "0.0.0.0"]
