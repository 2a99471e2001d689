# One gateway with its embedded Postgres. Put TLS in front of the port before opening it to others.
services:
  gateway:
    build: {context: .., dockerfile: deploy/Dockerfile}
    init: true
    restart: unless-stopped
    stop_grace_period: 90s
    ports: ["127.0.0.1:8600:8600"]
    volumes: ["data:/data"]
    # deploy/.env holds these variables, and the secrets that connectors name with {env: NAME}.
    env_file: [{path: .env, required: false}]
    environment: [REACH_PUBLIC_URL, REACH_DATABASE_URL, REACH_BROKER_URL, REACH_SECRET_KEY]
    # Postgres's parallel queries can outgrow Docker's 64 MB.
    shm_size: 256mb
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test: [CMD, python, -c, "from http.client import HTTPConnection as C; c = C('127.0.0.1:8600'); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
      interval: 10s
      timeout: 5s
      start_period: 120s
volumes:
  data:
