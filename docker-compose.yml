# The team set-up. docs/deployment.md says what to put into .env.
name: vokenlab

x-vokenlab: &vokenlab
  build: {context: ., target: cpu}
  restart: unless-stopped
  init: true
  stop_grace_period: 2m # a running job saves a checkpoint first
  environment:
    DATABASE_URL: postgresql://vokenlab:${POSTGRES_PASSWORD:?}@database:5432/vokenlab
    REDIS_URL: redis://:${REDIS_PASSWORD:?}@redis:6379/0
    VOKENLAB_SECRET_KEY: ${VOKENLAB_SECRET_KEY:?}
    VOKENLAB_URL: ${VOKENLAB_URL:?}
  volumes:
    - ${HOME_FOLDER:-home}:/var/lib/vokenlab
    - ${DATA_FOLDER:-data}:/data:ro
  depends_on:
    database: {condition: service_healthy}
    redis: {condition: service_healthy}
  healthcheck:
    test: [CMD, vokenlab, worker, --check]
    start_period: 1m

services:
  web:
    <<: *vokenlab
    command: [vokenlab, web, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      start_period: 1m

  inference:
    <<: *vokenlab
    command: [vokenlab, worker, --queue, interactive, --host, inference]

  cpu-worker:
    <<: *vokenlab
    command: [vokenlab, worker, --queue, cpu]

  gpu-workers: # one for each GPU
    <<: *vokenlab
    profiles: [gpu]
    build: {context: ., target: gpu}
    command: [vokenlab, worker, --queue, gpu]
    shm_size: 2gb
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  training-on-cpus: # for a team with no GPU
    <<: *vokenlab
    profiles: [no-gpu]
    command: [vokenlab, worker, --queue, gpu]

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: vokenlab
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    ports: ["${WORKERS_ADDRESS:-127.0.0.1}:5432:5432"]
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, vokenlab]
      interval: 5s

  redis: # holds only wake-ups, so it keeps nothing
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    ports: ["${WORKERS_ADDRESS:-127.0.0.1}:6379:6379"]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s

volumes:
  data:
  database:
  home:
