# Three nodes on one machine. docs/deployment.md says how to make the secrets and found the cluster.
name: onehop

x-common: &common
  image: onehop:local
  environment:
    ONEHOP_SECRET_FILE: /run/secrets/secret
    ONEHOP_SEEDS: nodes:7101
    ONEHOP_JOIN: nodes:7101
    ONEHOP_LISTEN: 0.0.0.0:7101
    ONEHOP_DATA: /data/node
    ONEHOP_ADMIN: 0.0.0.0:7180
    ONEHOP_ADMIN_PASSWORD_FILE: /run/secrets/admin-password
    ONEHOP_ADMIN_CERT: /run/secrets/admin-cert
    ONEHOP_ADMIN_KEY: /run/secrets/admin-key
  secrets: [secret, admin-password, admin-cert, admin-key]
  cap_drop: [ALL]

x-node: &node
  <<: *common
  restart: unless-stopped
  networks:
    default:
      aliases: [nodes] # one name for all their addresses

services:
  a:
    <<: *node
    command: [serve, --name=a, --advertise=a, --linger]
    volumes: ["data-a:/data"]
    ports: ["127.0.0.1:7180:7180"] # the dashboard
  b:
    <<: *node
    command: [serve, --name=b, --advertise=b, --linger]
    volumes: ["data-b:/data"]
  c:
    <<: *node
    command: [serve, --name=c, --advertise=c, --linger]
    volumes: ["data-c:/data"]

  # docker compose run --rm cli COMMAND
  cli:
    <<: *common
    profiles: [tools]

volumes:
  data-a:
  data-b:
  data-c:

secrets:
  secret:
    file: private/secret
  admin-password:
    file: private/admin-password
  admin-cert:
    file: private/admin-cert
  admin-key:
    file: private/admin-key
