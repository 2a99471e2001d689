# One gateway with its embedded Postgres. Put TLS in front of the port before opening it to others.
services:
  gateway:
    build: {context: .., dockerfile: deploy/Dockerfile}
    init: true
    restart: unless-stopped
    stop_grace_period: 90s
    ports: ["127.0.0.1:8600:8600"]
    volumes: ["data:/data"]
    environment: [REACH_PUBLIC_URL, REACH_DATABASE_URL, REACH_SECRET_KEY]
volumes:
  data:
