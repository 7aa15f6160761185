# Replicas behind nginx, on one machine. docs/deployment.md explains it.
name: st

services:
  st:
    build:
      context: ..
      args:
        EXTRAS: ${ST_EXTRAS:-}
    command:
      - serve
      - --host=0.0.0.0
      - --url=${ST_URL:?give the public address, as in https://captions.example.org}
      - --languages=${ST_LANGUAGES:?give the languages to offer, as in en,de,fr}
      - --model=${ST_MODEL:-}
      - --threads=${ST_THREADS:-2}
      - --data=/data/rooms
    environment:
      ST_TOKEN: ${ST_TOKEN:?choose a long random token}
    volumes:
      - cache:/cache
      - data:/data
    deploy:
      replicas: ${ST_REPLICAS:-2}
    restart: unless-stopped
    stop_grace_period: 30s # to finish what is being said

  nginx:
    image: nginx:1.28
    ports:
      - "443:443"
    volumes:
      - ./nginx.conf:/etc/nginx/nginx.conf:ro
      - ./compose-replicas.conf:/etc/nginx/replicas.conf:ro
      - ${ST_TLS:?give the full path of a directory with fullchain.pem and privkey.pem}:/etc/nginx/tls:ro
    ulimits:
      nofile: 65536
    restart: unless-stopped

volumes:
  cache:
  data:
