# A server, a Ray cluster and one study. See docs/deploy.md.
#   deploy/make-secrets.sh deploy/secrets
#   docker compose -f deploy/compose.yaml up --build
name: zonat

x-common: &common
  image: zonat:local
  pull_policy: never
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-ray-environment: &ray-environment
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN_PATH: /run/secrets/ray-token

x-ray-node: &ray-node
  <<: *common
  environment: *ray-environment
  secrets: [ray-token]
  networks: [farm]
  shm_size: 1gb
  restart: unless-stopped

services:
  zonat:
    <<: *common
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: >-
      zonat serve --db /data/zonat.db --listen 0.0.0.0:50051 --dashboard 0.0.0.0:8080
      --token-file /run/secrets/token --tls-cert /run/secrets/cert.pem --tls-key /run/secrets/key.pem
    healthcheck:  # gRPC's own health check needs the token too, so a client does it
      test: >-
        zonat list --server 127.0.0.1:50051 --wait 2
        --token-file /run/secrets/token --tls-ca /run/secrets/cert.pem
      interval: 15s
      timeout: 10s
      start_period: 60s
    secrets: [token, cert.pem, key.pem]
    volumes: ["data:/data"]
    networks: [farm, default]
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8080:8080"]
    restart: unless-stopped

  ray-head:
    <<: *ray-node
    command: ray start --head --port=6379 --num-cpus=0 --include-dashboard=false --object-store-memory=500000000 --block
    healthcheck:
      test: ray status --address=127.0.0.1:6379
      interval: 15s
      timeout: 15s
      start_period: 60s

  ray-worker:
    <<: *ray-node
    command: ray start --address=ray-head:6379 --num-cpus=${CPUS:-1} --object-store-memory=500000000 --block
    depends_on:
      ray-head: {condition: service_healthy}
    deploy:
      replicas: ${WORKERS:-2}

  driver:
    <<: *ray-node
    # A Ray driver runs on a node, so it starts one that takes no trials.
    command:
      - sh
      - -c
      - >-
        ray start --address=ray-head:6379 --num-cpus=0 --object-store-memory=500000000
        && exec zonat run /study/study.toml --ray auto --wait 600 --server zonat:50051
        --token-file /run/secrets/token --tls-ca /run/secrets/cert.pem
    secrets: [ray-token, token, cert.pem]
    volumes: ["${STUDY:-../examples/clinic}:/study:ro"]
    depends_on:
      zonat: {condition: service_healthy}
      ray-head: {condition: service_healthy}
    restart: on-failure:3

networks:
  farm:
    internal: true  # Ray's traffic is not encrypted: it stays here, with no way out

volumes:
  data:

secrets:
  token: {file: secrets/token}
  ray-token: {file: secrets/ray-token}
  cert.pem: {file: secrets/cert.pem}
  key.pem: {file: secrets/key.pem}
