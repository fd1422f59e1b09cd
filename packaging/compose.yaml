# Three members on one machine, to try muster. Keep the key for later starts.
#
#   export MUSTER_KEY=$(head -c 32 /dev/urandom | base64)
#   docker compose -f packaging/compose.yaml up --build --wait
#   docker compose -f packaging/compose.yaml exec m1 muster status
name: muster

x-agent: &agent
  build: {context: .., dockerfile: packaging/Dockerfile}
  command: [agent, --key-file=/run/secrets/key, --expect=3, "--join=m1,m2,m3"]
  secrets: [key]
  # It reaps what checks and handlers leave behind.
  init: true
  restart: on-failure
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  healthcheck:
    test: [CMD, muster, status, --self]
    interval: 5s
    start_period: 30s

services:
  m1: {<<: *agent, hostname: m1, volumes: ["m1:/var/lib/muster"]}
  m2: {<<: *agent, hostname: m2, volumes: ["m2:/var/lib/muster"]}
  m3: {<<: *agent, hostname: m3, volumes: ["m3:/var/lib/muster"]}

volumes: {m1: {}, m2: {}, m3: {}}

secrets:
  key: {environment: MUSTER_KEY}
